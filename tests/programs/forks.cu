// Usage: forks WHEN ENDING. It forks "before" or "after" its first CUDA call. The child prints what its first call
// returns, and then ends by "exit", "_exit", "crash", "alarm" or "race". With "orphan", it only waits for a file
// `go`, and its parent exits at once.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

__global__ void set(int* to, int value) { *to = value; }
__global__ void clash(int* to) { *to = threadIdx.x; }

void child(const std::string& ending) {
  int* own = nullptr;
  std::printf("child: %d\n", cudaMallocManaged(&own, sizeof(int)));
  std::fflush(stdout);
  set<<<1, 1>>>(own, 2);
  if (ending == "race") clash<<<1, 64>>>(own);
  cudaDeviceSynchronize();
  if (ending == "crash") std::raise(SIGKILL);
  std::signal(SIGALRM, [](int) { _exit(0); });
  if (ending == "alarm") std::raise(SIGALRM);
  if (ending == "_exit") _exit(0);
  cudaFree(own);
  std::exit(0);
}

int main(int, char** arguments) {
  int version, ready[2];
  cudaRuntimeGetVersion(&version);
  if (std::string(arguments[1]) == "after") cudaFree(nullptr);
  if (std::string(arguments[1]) == "orphan") {
    if (fork() != 0) return 0;
    closefrom(0);
    alarm(60);
    while (access("go", F_OK) != 0) usleep(1000);
    _exit(0);
  }
  char go = 0;
  if (pipe(ready) != 0) return 1;
  if (fork() == 0 && read(ready[0], &go, 1) == 1) child(arguments[2]);
  int* own;
  cudaMallocManaged(&own, sizeof(int));
  set<<<1, 1>>>(own, 1);
  cudaDeviceSynchronize();
  if (write(ready[1], &go, 1) != 1) return 1;
  wait(nullptr);
  std::printf("parent: %d\n", *own);
  cudaFree(own);
}
