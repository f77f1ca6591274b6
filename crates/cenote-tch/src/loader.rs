//! A loader whose batches are tensors on a device.

use std::{fmt, sync::Arc};

use cenote_format::{Column, Error, Result, RowId};
use cenote_loader::{Heap, Loader, LoaderBuilder, LoaderState, Shuffle};
use tch::{Device, Kind};

use crate::{
    DeviceEpoch, Pixels,
    host::Host,
    library,
    pixels::Style,
    shim::CopyStream,
    transfer::{InPlace, Transfer},
};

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
        let (host, transfer): (_, Arc<dyn Transfer>) = match device {
            Device::Cpu => (Host::Pageable(Heap::default()), Arc::new(InPlace)),
            Device::Cuda(index) => {
                library::check_cuda(index)?;
                (Host::Pinned(index as _), Arc::new(CopyStream::new(index as _)?))
            }
            other => {
                return Err(Error::unsupported(format!(
                    "batches go to the CPU or to CUDA, not to {other:?}; load to the CPU and move them"
                )));
            }
        };
        let loader = self.strict(true).build_with(host.clone())?;
        Ok(DeviceLoader { loader, host, transfer, device, style: Style::default() })
    }
}

/// A [`Loader`] whose batches are tensors on a device.
#[derive(Clone)]
pub struct DeviceLoader {
    pub(crate) loader: Loader<Host>,
    pub(crate) host: Host,
    pub(crate) transfer: Arc<dyn Transfer>,
    device: Device,
    pub(crate) style: Style,
}

impl DeviceLoader {
    /// Sets the numbers that images and video are delivered as. The default is floats from 0 to 1.
    #[must_use]
    pub fn pixels(self, pixels: Pixels) -> Self {
        Self { style: Style { pixels, ..self.style }, ..self }
    }

    /// Sets the kind of those floats, such as `Kind::BFloat16`. The default is `Kind::Float`.
    #[must_use]
    pub fn float_kind(self, float: Kind) -> Self {
        Self { style: Style { float, ..self.style }, ..self }
    }

    /// Whether the channels of images and video come before the height and the width, as they do
    /// by default, or are the last axis.
    #[must_use]
    pub fn channels_first(self, channels_first: bool) -> Self {
        Self { style: Style { channels_first, ..self.style }, ..self }
    }

    /// Starts an epoch. Its number selects its order and its random transforms.
    ///
    /// The epoch of a [resumed](LoaderBuilder::resume) state starts at that state's step.
    pub fn epoch(&self, epoch: u64) -> DeviceEpoch {
        DeviceEpoch::new(self, epoch, self.loader.epoch(epoch))
    }

    /// Starts an epoch at a step, and reads nothing of the steps before it.
    pub fn epoch_from(&self, epoch: u64, step: u64) -> DeviceEpoch {
        DeviceEpoch::new(self, epoch, self.loader.epoch_from(epoch, step))
    }

    /// The state just before a step. [`DeviceLoader::steps`] stands for step 0 of the next epoch.
    pub fn state(&self, epoch: u64, step: u64) -> Result<LoaderState> {
        self.loader.state(epoch, step)
    }

    /// The shuffle in use. For [`Shuffle::Blocks`] it has the sizes that were chosen.
    pub fn shuffle(&self) -> Shuffle {
        self.loader.shuffle()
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
        let Self { loader, device, style, .. } = self;
        f.debug_tuple("DeviceLoader").field(loader).field(device).field(style).finish()
    }
}
