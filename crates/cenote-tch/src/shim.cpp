// What `tch` does not wrap: memory with a deleter, fresh pinned memory, streams and events.
//
// Only libtorch's device-neutral headers are used, so this builds without a CUDA toolkit.
// Each function returns null, or a message that lasts until the thread's next call.

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <string>

namespace {

template <typename Work> const char *attempt(Work work) noexcept {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const c10::Error &error) {
    message = error.what_without_backtrace();
  } catch (const std::exception &error) {
    message = error.what();
  }
  return message.c_str();
}

c10::Device cuda(int index) { return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)}; }

} // namespace

extern "C" {

// The tensor's storage calls `release(owner)` when it ends, as does a failure.
const char *cenote_adopt(void *data, int64_t len, void *owner, void (*release)(void *),
                         at::Tensor **out) {
  return attempt([&] {
    auto options = at::TensorOptions(at::kByte).device(at::kCPU);
    *out = new at::Tensor(
        at::for_blob(data, {len}).context(owner, release).options(options).make_tensor());
  });
}

const char *cenote_pinned(int64_t len, int device, at::Tensor **out) {
  return attempt([&] {
    // Without the guard, every rank's workers would open a context on the first GPU.
    c10::DeviceGuard guard(cuda(device));
    *out = new at::Tensor(at::empty({len}, at::TensorOptions(at::kByte).pinned_memory(true)));
  });
}

const char *cenote_stream_new(int device, c10::Stream **out) {
  return attempt([&] {
    c10::impl::VirtualGuardImpl backend(c10::kCUDA);
    *out = new c10::Stream(backend.getStreamFromGlobalPool(cuda(device)));
  });
}

void cenote_stream_free(c10::Stream *stream) { delete stream; }

// libtorch records an event for a copy from its pinned memory, and does not hand that memory out
// again before the event has passed. So `host` may be dropped at once.
const char *cenote_upload(const c10::Stream *stream, const at::Tensor *host, at::Tensor **out) {
  return attempt([&] {
    c10::StreamGuard guard(*stream);
    auto copy = at::empty(host->sizes(), at::TensorOptions(host->dtype()).device(stream->device()));
    copy.copy_(*host, /*non_blocking=*/true);
    *out = new at::Tensor(std::move(copy));
  });
}

// Makes the caller's stream wait for the uploads so far. The CPU does not wait.
const char *cenote_receive(const c10::Stream *stream, const at::Tensor *const *tensors,
                           size_t count) {
  return attempt([&] {
    auto current = c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(stream->device());
    c10::Event uploaded(c10::kCUDA);
    uploaded.record(*stream);
    uploaded.block(current);
    // The memory belongs to the copy stream's pool. Without this, the next upload could overwrite
    // a dropped tensor that the caller's kernels have still to read.
    for (size_t place = 0; place < count; ++place) {
      tensors[place]->record_stream(current);
    }
  });
}
}
