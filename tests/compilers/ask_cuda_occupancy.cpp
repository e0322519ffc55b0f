// Answers with NVIDIA's own calculator, for the device that the arguments describe.
// Each line in has threads, registers, shared bytes and barriers.
// Each line out has the blocks, the flags of the limiting factors, and the limit before barriers.
#include <cuda_occupancy.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

int main(int, char** argv) {
  cudaOccDeviceProp device;
  device.computeMajor = std::atoi(argv[1]);
  device.computeMinor = std::atoi(argv[2]);
  device.maxThreadsPerMultiprocessor = std::atoi(argv[3]);
  device.sharedMemPerMultiprocessor = std::atoi(argv[4]);
  device.sharedMemPerBlockOptin = std::atoi(argv[5]);
  device.reservedSharedMemPerBlock =
      device.sharedMemPerMultiprocessor - device.sharedMemPerBlockOptin;
  device.sharedMemPerBlock = 48 << 10;
  device.regsPerBlock = device.regsPerMultiprocessor = 64 << 10;
  device.maxThreadsPerBlock = 1024;
  device.warpSize = 32;
  device.numSms = 1;

  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = device.sharedMemPerBlockOptin;

  const cudaOccDeviceState state;
  int threads, shared;
  while (std::scanf("%d %d %d %d", &threads, &kernel.numRegs, &shared, &kernel.numBlockBarriers) == 4) {
    cudaOccResult r;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&r, &device, &kernel, &state, threads, shared)) return 1;
    std::printf("%d %u %d\n", r.activeBlocksPerMultiprocessor, r.limitingFactors,
                std::min({r.blockLimitRegs, r.blockLimitSharedMem, r.blockLimitWarps, r.blockLimitBlocks}));
  }
}
