//! Stores an image set as a dataset, with each row's number as its label.

use std::fs;

use anyhow::Result;
use cenote_format::{Column, DType, Schema, Value};
use cenote_store::block_on;
use cenote_version::Dataset;

use crate::data::{ImageSet, disk_usage, fresh};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    set: ImageSet,
}

pub(crate) fn run(options: &Options) -> Result<serde_json::Value> {
    let (files, target) = (options.set.files()?, fresh(options.set.dataset()?)?);
    let schema = Schema::new([Column::image("image"), Column::scalar("label", DType::I32)])?;
    block_on(async {
        let dataset = Dataset::create(target.as_path(), schema).await?;
        let mut transaction = dataset.transaction("Convert the images").await?;
        for (row, file) in (0i32..).zip(files) {
            let image = Value::Bytes(fs::read(file)?.into());
            transaction.append([("image", image), ("label", row.into())]).await?;
        }
        transaction.commit().await
    })?;
    disk_usage(&target)
}
