//! How tensors get from the host to the loader's device.

use cenote_format::Result;
use tch::Tensor;

/// Copies that run beside the caller's work.
pub(crate) trait Transfer: Send + Sync {
    /// Starts a copy. The host's memory is not used again before the copy has ended, and the result
    /// must pass through [`Transfer::receive`] before any use.
    fn upload(&self, host: Tensor) -> Result<Tensor>;

    /// Orders the caller's later work after every upload so far, which these tensors are among.
    fn receive(&self, tensors: &[&Tensor]) -> Result<()>;
}

/// For the CPU, which computes on the host's memory itself.
pub(crate) struct InPlace;

impl Transfer for InPlace {
    fn upload(&self, host: Tensor) -> Result<Tensor> {
        Ok(host)
    }

    fn receive(&self, _: &[&Tensor]) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{Arc, Mutex},
        time::Duration,
    };

    use cenote_dataset::Snapshot;
    use cenote_format::{Column, Schema, Tensor as Sample};
    use cenote_loader::Loader;
    use cenote_store::{Store, block_on};
    use tch::Device;

    use super::*;
    use crate::{Pixels, ToDevice};

    /// A device whose copies happen as late as they may, and which holds rubbish until then.
    #[derive(Default)]
    struct Sluggish {
        /// The source and the target of each.
        pending: Mutex<Vec<[Tensor; 2]>>,
    }

    impl Transfer for Sluggish {
        fn upload(&self, host: Tensor) -> Result<Tensor> {
            assert!(!matches!(host.kind(), tch::Kind::Float), "pixels travel as bytes");
            let target = host.full_like(255);
            self.pending.lock().unwrap().push([host, target.shallow_clone()]);
            Ok(target)
        }

        fn receive(&self, tensors: &[&Tensor]) -> Result<()> {
            let pending = std::mem::take(&mut *self.pending.lock().unwrap());
            // Any other copy would be the next step's, for which this one must not wait.
            let targets = pending.iter().map(|[_, target]| target.data_ptr());
            assert!(targets.eq(tensors.iter().map(|tensor| tensor.data_ptr())));
            pending.into_iter().for_each(|[host, mut target]| target.copy_(&host));
            Ok(())
        }
    }

    #[test]
    fn a_batch_is_sent_a_step_early_and_used_only_once_it_has_arrived() {
        // Large enough for the host's buffers to be recycled.
        let image = |row: u8| Sample::from_vec([128, 128, 3], vec![row; 128 * 128 * 3]).unwrap();
        let rows: Vec<_> = (0..60).map(|row| vec![image(row).into()]).collect();
        let schema = Schema::new([Column::image("image")]).unwrap();
        let snapshot = block_on(Snapshot::from_rows(Store::memory(), schema, rows)).unwrap();
        let builder = Loader::builder(snapshot).batch_size(2).shuffle(0);
        let (mut loader, device) =
            (builder.to_device(Device::Cpu).unwrap(), Arc::new(Sluggish::default()));
        (loader.transfer, loader.style.pixels) = (device.clone(), Pixels::Float);

        let (mut epoch, mut overlapped) = (loader.epoch(0), 0);
        for step in 0..30 {
            let batch = epoch.next().unwrap().unwrap();
            let wanted = batch["_id"].view([2, 1, 1, 1]).expand([2, 3, 128, 128], false) / 255.0;
            assert!(batch["image"].allclose(&wanted, 0.0, 1e-6, false), "step {step}");
            assert_eq!(batch.ids(), loader.ids(0, step).unwrap());
            assert_eq!(epoch.state().unwrap(), loader.state(0, step + 1).unwrap());
            assert_eq!((epoch.stats().batches, epoch.stats().samples), (step + 1, 2 * step + 2));
            overlapped += u32::from(!device.pending.lock().unwrap().is_empty());
            // The decoders run on, into any buffer that has been given back.
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(epoch.next().is_none() && overlapped > 0);
    }
}
