//! The storage format through commits: tiles, links, and a reader in another language.

#![allow(clippy::unwrap_used, clippy::single_range_in_vec_init)]

mod links;
mod regions;
mod specification;

use cenote::{Cell, DType, Dataset, RowId, Tensor};

/// An array of bytes that do not compress.
fn noise(seed: u64, shape: &[usize]) -> Tensor {
    let size: usize = shape.iter().product();
    let (mut state, mut words) = (seed * 2 + 0x9e37_79b9_7f4a_7c15, vec![0u64; size.div_ceil(8)]);
    for word in &mut words {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        *word = state;
    }
    Tensor::new(DType::U8, shape, Tensor::vector(words).data().slice(..size)).unwrap()
}

async fn cell(dataset: &Dataset, column: &str, id: u64) -> Cell {
    dataset.snapshot().cells(column, &[RowId(id)]).await.unwrap().remove(0)
}
