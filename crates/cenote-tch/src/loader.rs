//! A loader whose batches are tensors on a device.

use std::{fmt, sync::Arc};

use cenote_format::{Column, Error, Result, RowId};
use cenote_loader::{Heap, Loader, LoaderBuilder};
use tch::Device;

use crate::{DeviceEpoch, Pixels, host::Host, library, shim::CopyStream};

/// Gives [`LoaderBuilder`] its `to_device`.
pub trait ToDevice {
    /// Makes a loader of tensors on the CPU or on a CUDA device.
    ///
    /// The loader is [strict](LoaderBuilder::strict), so a column is one tensor in every batch or
    /// in none.
    fn to_device(self, device: Device) -> Result<DeviceLoader>;
}

impl ToDevice for LoaderBuilder {
    fn to_device(self, device: Device) -> Result<DeviceLoader> {
        library::check_version()?;
        let (host, stream) = match device {
            Device::Cpu => (Host::Pageable(Heap::default()), None),
            Device::Cuda(index) => {
                library::check_cuda(index)?;
                (Host::Pinned(index as _), Some(Arc::new(CopyStream::new(index as _)?)))
            }
            other => {
                return Err(Error::unsupported(format!(
                    "batches go to the CPU or to CUDA, not to {other:?}; load to the CPU and move them"
                )));
            }
        };
        let loader = self.strict(true).build_with(host.clone())?;
        Ok(DeviceLoader { loader, host, stream, device, pixels: Pixels::default() })
    }
}

/// A [`Loader`] whose batches are tensors on a device.
#[derive(Clone)]
pub struct DeviceLoader {
    pub(crate) loader: Loader<Host>,
    pub(crate) host: Host,
    /// `None` on the CPU, where nothing is copied.
    pub(crate) stream: Option<Arc<CopyStream>>,
    device: Device,
    pub(crate) pixels: Pixels,
}

impl DeviceLoader {
    /// Sets the numbers that images are delivered as. The default is `float32` from 0 to 1.
    #[must_use]
    pub fn pixels(self, pixels: Pixels) -> Self {
        Self { pixels, ..self }
    }

    /// Starts an epoch. Its number selects its order and its random transforms.
    pub fn epoch(&self, epoch: u64) -> DeviceEpoch {
        self.epoch_from(epoch, 0)
    }

    /// Starts an epoch at a step, and reads nothing of the steps before it.
    pub fn epoch_from(&self, epoch: u64, step: u64) -> DeviceEpoch {
        DeviceEpoch::new(self, self.loader.epoch_from(epoch, step))
    }

    /// Steps in an epoch, which is the same on every rank.
    pub fn steps(&self) -> u64 {
        self.loader.steps()
    }

    /// Rows that `drop_last` leaves out of each epoch, over all ranks.
    pub fn dropped_rows(&self) -> u64 {
        self.loader.dropped_rows()
    }

    /// The rows of this rank's batch at any step, found without reading a sample.
    pub fn ids(&self, epoch: u64, step: u64) -> Result<Vec<RowId>> {
        self.loader.ids(epoch, step)
    }

    /// The columns that it delivers, as the source describes them.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.loader.columns()
    }

    /// Where its tensors are.
    pub fn device(&self) -> Device {
        self.device
    }
}

impl fmt::Debug for DeviceLoader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { loader, device, pixels, .. } = self;
        f.debug_tuple("DeviceLoader").field(loader).field(device).field(pixels).finish()
    }
}
