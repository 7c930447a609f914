// Usage: meet_mpi barrier|all-reduce REPEATS, under mpirun.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <string>

#include "timing.h"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const std::vector<std::string> words(argv, argv + argc);
  const int repeats = std::stoi(words.at(2));
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (words[1] == "barrier") {
    measure(rank == 0, repeats, [] { MPI_Barrier(MPI_COMM_WORLD); });
  } else {
    std::vector<float> values(reduced_floats);
    measure(rank == 0, repeats, [&] {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
    });
  }
  MPI_Finalize();
}
