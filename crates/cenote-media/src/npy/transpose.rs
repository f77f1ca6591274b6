//! Reorders the axes of an array's bytes.

use cenote_format::{Error, Result, Tensor};

/// Axis `i` of the result is axis `axes[i]` of the tensor. `axes` has each number once.
pub fn permute(tensor: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    if shape.len() != axes.len() {
        return Err(Error::invalid(format!("it has {} axes, not {}", shape.len(), axes.len())));
    }
    let data = transpose(tensor.data(), dtype.size(), shape, axes);
    Tensor::new(dtype, axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), data)
}

/// Axis `i` of the result is axis `axes[i]` of `data`. Both are in row-major order.
///
/// `data` holds exactly the elements of `shape`, each of `size` bytes.
pub fn transpose(data: &[u8], size: usize, shape: &[usize], axes: &[usize]) -> Vec<u8> {
    let mut out = Vec::with_capacity(data.len());
    let step = |&axis: &usize| (shape[axis], shape[axis + 1..].iter().product::<usize>() * size);
    if !data.is_empty() {
        gather(data, size, &axes.iter().map(step).collect::<Vec<_>>(), &mut out);
    }
    out
}

fn gather(data: &[u8], size: usize, steps: &[(usize, usize)], out: &mut Vec<u8>) {
    match *steps {
        [] => out.extend_from_slice(&data[..size]),
        [(length, stride)] => {
            (0..length).for_each(|at| out.extend_from_slice(&data[at * stride..][..size]));
        }
        [(length, stride), ref rest @ ..] => {
            (0..length).for_each(|at| gather(&data[at * stride..], size, rest, out));
        }
    }
}
