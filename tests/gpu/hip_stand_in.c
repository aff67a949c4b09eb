/* A stand-in for libamdhip64.so. Each entry point hands its name and arguments to one Python function. */
#include <stddef.h>
#include <stdint.h>

int (*handler)(const char* name, const uint64_t* arguments);

#define U(x) ((uint64_t)(uintptr_t)(x))
#define ENTRY(name, parameters, ...) \
    int name parameters { return handler(#name, (const uint64_t[11]){__VA_ARGS__}); }

ENTRY(hipGetDeviceCount, (int* count), U(count))
ENTRY(hipSetDevice, (int device), U(device))
ENTRY(hipGetDevicePropertiesR0600, (void* properties, int device), U(properties), U(device))
ENTRY(hipDeviceGetAttribute, (int* value, int attribute, int device), U(value), U(attribute), U(device))
ENTRY(hipRuntimeGetVersion, (int* version), U(version))
ENTRY(hipMalloc, (void** pointer, size_t size), U(pointer), size)
ENTRY(hipFree, (void* pointer), U(pointer))
ENTRY(hipMemset, (void* to, int value, size_t size), U(to), U(value), size)
ENTRY(hipMemcpyHtoD, (void* to, const void* from, size_t size), U(to), U(from), size)
ENTRY(hipMemcpyDtoH, (void* to, void* from, size_t size), U(to), U(from), size)
ENTRY(hipModuleLoadData, (void** module, const void* image), U(module), U(image))
ENTRY(hipModuleUnload, (void* module), U(module))
ENTRY(hipModuleGetFunction, (void** function, void* module, const char* name), U(function), U(module), U(name))
ENTRY(hipModuleLaunchKernel,
      (void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned lds,
       void* stream, void** parameters, void** extra),
      U(function), gx, gy, gz, bx, by, bz, lds, U(stream), U(parameters), U(extra))
ENTRY(hipEventCreate, (void** event), U(event))
ENTRY(hipEventDestroy, (void* event), U(event))
ENTRY(hipEventRecord, (void* event, void* stream), U(event), U(stream))
ENTRY(hipEventSynchronize, (void* event), U(event))
ENTRY(hipEventElapsedTime, (float* milliseconds, void* start, void* stop), U(milliseconds), U(start), U(stop))
