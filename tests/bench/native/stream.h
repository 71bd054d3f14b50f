// What the RCCL double asks of the HIP double.
#pragma once
#include <functional>

#include "rocm.h"

// Runs the work later, in order, as a GPU would; or adds it to the graph being captured.
void enqueue(hipStream_t stream, std::function<void()> work);
int current_device();
int gpu_of(int device);  // its number in the machine, whichever GPUs the process sees
int device_of(hipStream_t stream);
bool is_capturing(hipStream_t stream);
// Whether all these bytes lie in one allocation on that GPU.
bool is_on_device(const void* start, size_t size, int device);
