//! Writing a sample a region at a time.

use cenote_format::{Column, DType, Result, RowId, Tensor};

use crate::Transaction;

impl Transaction {
    /// Sets a cell to an array of zeros, to be filled in with [`write_region`](Self::write_region).
    /// A large one takes neither memory nor space until it is.
    pub async fn write_zeros(
        &mut self,
        id: RowId,
        column: &str,
        dtype: DType,
        shape: &[usize],
    ) -> Result<()> {
        self.require([id]).await?;
        self.writer.ready().await?;
        self.writer.write_zeros(self.schema.column(column)?, id, dtype, shape)
    }

    /// Writes an array into the array in a cell, from `offset` on its leading axes. It must have the
    /// sample's dtype and rank, and fit inside it.
    ///
    /// Of a tiled sample only the tiles that it touches are written again. If it fails with anything
    /// but a refusal, or is cancelled, the transaction can no longer commit.
    ///
    /// ```
    /// use cenote_format::{Column, DType, Schema, Tensor, Value};
    /// use cenote_store::{Store, block_on};
    /// use cenote_version::Dataset;
    ///
    /// block_on(async {
    ///     let slides = Dataset::create(Store::memory(), Schema::new([Column::image("slide")])?).await?;
    ///     let mut tx = slides.transaction("One slide").await?;
    ///     let row = tx.append([("slide", Value::Null)]).await?;
    ///     tx.write_zeros(row, "slide", DType::U8, &[20_000, 20_000, 3]).await?;
    ///     let patch = Tensor::from_vec([1, 1, 3], vec![7u8, 8, 9])?;
    ///     tx.write_region(row, "slide", &[5_000, 300], &patch).await?;
    ///     let row = tx.commit().await?.id_of(row);
    ///
    ///     let slide = &slides.snapshot().cells("slide", &[row]).await?[0];
    ///     let pixels = slide.read_region(&[5_000..5_001, 299..301]).await?;
    ///     assert_eq!(pixels.to_vec::<u8>()?, [0, 0, 0, 7, 8, 9]);
    ///     Ok::<(), cenote_format::Error>(())
    /// })?;
    /// # Ok::<(), cenote_format::Error>(())
    /// ```
    pub async fn write_region(
        &mut self,
        id: RowId,
        column: &str,
        offset: &[usize],
        array: &Tensor,
    ) -> Result<()> {
        self.require([id]).await?;
        if !self.writer.has_draft(self.schema.column(column)?, id) {
            let column: Column = self.schema.column(column)?.clone();
            let cell = self.present_cell(&column, id).await?;
            self.writer.revise(&column, id, &cell).await?;
        }
        self.writer.write_region(self.schema.column(column)?, id, offset, array).await
    }
}
