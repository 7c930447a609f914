// A static program that saves under ckpt/ in the way that its argument names.
#include <fcntl.h>
#include <linux/falloc.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>

namespace {

int must(long result) {
  if (result >= 0) return static_cast<int>(result);
  std::perror("filer");
  std::exit(7);
}

int create(const std::string& path) { return must(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0640)); }
void put(int fd, const std::string& text) { must(write(fd, text.data(), text.size())); }

void write_in_every_way() {
  const int fd = create("ckpt/ways");
  std::string first = "vector ";
  std::string second = "parts ";
  const std::array<iovec, 2> parts = {{{first.data(), first.size()}, {second.data(), second.size()}}};
  put(fd, "plain ");
  must(writev(fd, parts.data(), 2));
  must(pwrite(fd, "far", 3, 100));
  must(pwritev(fd, parts.data(), 2, 40));
  put(must(dup(fd)), "dup ");
  put(must(dup2(fd, 200)), "dup2 ");
  put(must(fcntl(fd, F_DUPFD, 300)), "fcntl ");
  std::thread([&] { put(fd, "thread "); }).join();
  if (fork() == 0) {
    put(fd, "child ");
    _exit(0);
  }
  wait(nullptr);
  put(must(open("ckpt/../ckpt/ways", O_WRONLY | O_APPEND)), "appended");

  const int copy = create("ckpt/copy");
  off_t from = 0;
  must(sendfile(copy, fd, &from, 10));
  must(copy_file_range(fd, &from, copy, nullptr, 10, 0));
  std::array<int, 2> ends{};
  must(pipe(ends.data()));
  put(ends[1], "spliced");
  must(splice(ends[0], nullptr, copy, nullptr, 7, 0));
  must(fallocate(copy, 0, 0, 20000));
  must(fallocate(copy, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 3));
  must(ftruncate(copy, 10000));
  auto* map = static_cast<char*>(mmap(nullptr, 10000, PROT_READ | PROT_WRITE, MAP_SHARED, copy, 0));
  std::memset(map + 5000, 'm', 100);
  must(msync(map, 10000, MS_SYNC));
  std::memset(map + 9000, 'n', 10);
  must(truncate("ckpt/ways", 105));
}

void name_in_every_way() {
  const std::string outside = std::getenv("OUTSIDE");
  const std::string temporary = std::getenv("TMPDIR");
  put(create(temporary + "/staged"), "staged");
  must(rename((temporary + "/staged").c_str(), "ckpt/staged"));
  must(mkdir((outside + "/tree").c_str(), 0755));
  put(create(outside + "/tree/leaf"), "from elsewhere");
  must(rename((outside + "/tree").c_str(), "ckpt/tree"));
  const int folder = must(open("ckpt", O_RDONLY));
  const int nameless = must(open("ckpt", O_TMPFILE | O_WRONLY, 0600));
  put(nameless, "nameless ");
  must(linkat(AT_FDCWD, ("/proc/self/fd/" + std::to_string(nameless)).c_str(), folder, "named",
              AT_SYMLINK_FOLLOW));
  put(nameless, "no more");
  must(link("ckpt/staged", "ckpt/twin"));
  must(symlinkat("staged", folder, "latest"));
  put(must(open("ckpt/latest", O_WRONLY | O_APPEND)), " through a link");
  must(renameat2(folder, "named", folder, "tree", RENAME_EXCHANGE));
  must(mkdirat(folder, "gone", 0755));
  must(chdir("ckpt/gone"));
  put(create("file"), "gone");
  must(unlink("file"));
  must(chdir("../.."));
  must(unlinkat(folder, "gone", AT_REMOVEDIR));
  put(must(open("given.txt", O_WRONLY | O_APPEND)), " and more");
  must(rename("given.txt", "ckpt/given.txt"));
}

void write_through_a_ring() {
  io_uring_params sizes{};
  const long ring = syscall(SYS_io_uring_setup, 1, &sizes);
  if (ring < 0) std::exit(9);
  const auto map = [&](off_t offset) {
    return static_cast<char*>(
        mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(ring), offset));
  };
  char* queue = map(IORING_OFF_SQ_RING);
  auto* entry = reinterpret_cast<io_uring_sqe*>(map(IORING_OFF_SQES));
  entry->opcode = IORING_OP_WRITE;
  entry->fd = create("ckpt/state");
  entry->addr = reinterpret_cast<uint64_t>("unseen");
  entry->len = 6;
  __atomic_store_n(reinterpret_cast<uint32_t*>(queue + sizes.sq_off.tail), 1, __ATOMIC_RELEASE);
  must(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0));
}

// Each process ends while its other threads are somewhere in a write.
void die_while_writing() {
  constexpr int deaths = 1000;
  for (int count = 0; count < deaths; ++count) {
    const std::array files = {create("ckpt/a"), create("ckpt/b"), create("ckpt/c")};
    if (must(fork()) == 0) {
      for (const int fd : files) {
        std::thread([fd] {
          while (true) put(fd, "x");
        }).detach();
      }
      while (lseek(files.back(), 0, SEEK_CUR) < 2) std::this_thread::yield();
      _exit(0);
    }
    must(wait(nullptr));
    for (const int fd : files) close(fd);
  }
}

// Trains for 6 steps. Its state is a row of equal bytes, which it overwrites in place.
void train(const std::function<void(int fd, const std::string&)>& save) {
  constexpr size_t size = 8192;
  if (access("ckpt/state", F_OK) < 0) {
    must(ftruncate(create("ckpt/new"), size));
    must(rename("ckpt/new", "ckpt/state"));
  }
  const int fd = must(open("ckpt/state", O_RDWR));
  std::string state(size, '\0');
  must(read(fd, state.data(), size));
  while (state.front() < 6) {
    for (char& byte : state) ++byte;
    std::printf("step %d loss %d\n", state.front(), state.back());
    std::fflush(stdout);
    if (state.front() % 2 == 0) save(fd, state);
  }
}

void save_through_a_map(int fd, const std::string& state) {
  void* map = mmap(nullptr, state.size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  std::memcpy(map, state.data(), state.size());
  must(msync(map, state.size(), MS_SYNC));
  munmap(map, state.size());
}

void save_as_vectors(int fd, std::string state) {
  const std::array<iovec, 2> parts = {{{state.data(), 10}, {&state[10], state.size() - 10}}};
  must(pwritev(fd, parts.data(), 2, 0));
}

}  // namespace

int main(int argc, char** argv) {
  mkdir("ckpt", 0755);
  const std::map<std::string, std::function<void()>> ways = {{"writes", write_in_every_way},
                                                             {"names", name_in_every_way},
                                                             {"ring", write_through_a_ring},
                                                             {"deaths", die_while_writing},
                                                             {"map", [] { train(save_through_a_map); }},
                                                             {"vectors", [] { train(save_as_vectors); }}};
  for (int index = 1; index < argc; ++index) ways.at(argv[index])();
}
