// The members of a plain struct, without a list of them that could fall behind.
//
// The struct must be an aggregate that has no base class, array or reference among its members.
#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <cstddef>
#include <type_traits>

namespace derail {

struct ConvertsToAnything {
  template <typename Value>
  operator Value() const;
};

// It has as many members as the longest list that initializes it.
template <typename Struct, typename... Counted>
constexpr size_t count_members() {
  if constexpr (requires { Struct{Counted()..., ConvertsToAnything()}; }) {
    return count_members<Struct, Counted..., ConvertsToAnything>();
  } else {
    return sizeof...(Counted);
  }
}

// Calls `visit` once, with all members as its arguments.
template <typename Struct, typename Visitor>
void visit_members([[maybe_unused]] Struct& value, const Visitor& visit) {
  constexpr size_t count = count_members<std::remove_const_t<Struct>>();
  static_assert(count < 48, "raise the limit, here and below");
  if constexpr (count == 0) {
    static_assert(std::is_empty_v<Struct>, "its members cannot be counted");
    visit();
  }
#define DERAIL_VISIT_MEMBERS(unused, n, data)        \
  if constexpr (count == (n)) {                      \
    auto& [BOOST_PP_ENUM_PARAMS(n, member)] = value; \
    visit(BOOST_PP_ENUM_PARAMS(n, member));          \
  }
  BOOST_PP_REPEAT_FROM_TO(1, 48, DERAIL_VISIT_MEMBERS, )
#undef DERAIL_VISIT_MEMBERS
}

}  // namespace derail
