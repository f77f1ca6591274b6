//! A collapsed chain against its steps taken one at a time, and against Pillow.

use std::{env, fs, process::Command};

use cenote_format::{Codec, Column, Tensor, Value};
use cenote_loader::{Loader, Transform};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::sources::{batches, encoded, noise, snapshot};

fn load(image: &Value, copies: usize, chain: &[Transform]) -> cenote_format::Result<Vec<Tensor>> {
    let rows = snapshot([Column::image("image")], vec![[image.clone()]; copies]);
    let loader = Loader::builder(rows).threads(1).transform("image", chain.to_vec()).build()?;
    let batch = loader.epoch(0).next().unwrap()?;
    let images = batch.array("image")?;
    let image = |pixels: &[u8]| Tensor::from_vec(&images.shape()[1..], pixels.to_vec());
    images.data().chunks(images.data().len() / copies).map(image).collect()
}

/// Builds an image from the pixel of `image` that each of its own shows, or black.
fn remap(image: &Tensor, size: [usize; 2], source: impl Fn(isize, isize) -> [isize; 2]) -> Tensor {
    let (height, width) = (image.shape()[0] as isize, image.shape()[1] as isize);
    let pixel = |at: usize| match source((at / size[1]) as isize, (at % size[1]) as isize) {
        [y, x] if (0..height).contains(&y) && (0..width).contains(&x) => {
            &image.data()[(y * width + x) as usize * 3..][..3]
        }
        _ => &[0; 3],
    };
    let pixels = (0..size[0] * size[1]).flat_map(pixel).copied().collect();
    Tensor::from_vec([size[0], size[1], 3], pixels).unwrap()
}

fn flipped(image: &Tensor) -> Tensor {
    let (height, width) = (image.shape()[0], image.shape()[1]);
    remap(image, [height, width], |y, x| [y, width as isize - 1 - x])
}

fn center_cropped(image: &Tensor, size: [usize; 2]) -> Tensor {
    // torchvision's first pixel, by the number of pixels to spare, from -8.
    const FIRST: [isize; 17] = [-4, -3, -3, -2, -2, -1, -1, 0, 0, 0, 1, 2, 2, 2, 3, 4, 4];
    let [top, left] = [0, 1].map(|axis| FIRST[image.shape()[axis] + 8 - size[axis]]);
    remap(image, size, |y, x| [y + top, x + left])
}

fn difference(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}

#[test]
fn any_chain_equals_its_steps_one_at_a_time() {
    let mut random = StdRng::seed_from_u64(0);
    for case in 0..300 {
        let mut size = || [random.random_range(1..=9), random.random_range(1..=9)];
        let (first, sizes) = (size(), [size(), size(), size(), size()]);
        let image = noise(&[first[0], first[1], 3], case);
        let resize_at = random.random_range(0..6);
        // Every outcome of the flips so far.
        let (mut chain, mut outcomes) = (Vec::new(), vec![image.clone()]);
        for (place, [height, width]) in sizes.into_iter().enumerate() {
            if place == resize_at {
                let resize = [Transform::resize_to(height, width)];
                let resized = |image: &Tensor| load(&image.clone().into(), 1, &resize).unwrap();
                outcomes = outcomes.iter().flat_map(resized).collect();
                chain.extend(resize);
            } else if random.random() {
                outcomes.extend(outcomes.iter().map(flipped).collect::<Vec<_>>());
                chain.push(Transform::flip());
            } else {
                outcomes = outcomes.iter().map(|i| center_cropped(i, [height, width])).collect();
                chain.push(Transform::center_crop_to(height, width));
            }
        }
        let results = load(&image.into(), 64, &chain).unwrap();
        let near =
            |a: &Tensor, b: &Tensor| a.shape() == b.shape() && difference(a.data(), b.data()) <= 1;
        assert!(results.iter().all(|r| outcomes.iter().any(|o| near(r, o))), "{first:?} {chain:?}");
        assert!(outcomes.iter().all(|o| results.iter().any(|r| near(r, o))), "{first:?} {chain:?}");
    }
}

#[test]
fn columns_with_the_same_transforms_get_the_same_draws() {
    let image = Value::from(noise(&[20, 30, 3], 0));
    let rows = snapshot([Column::image("a"), Column::image("b")], vec![[image.clone(), image]; 8]);
    let chain = [Transform::random_resized_crop(8), Transform::flip()];
    let loader =
        Loader::builder(rows).transform("a", chain.clone()).transform("b", chain).build().unwrap();
    let batch = batches(&loader, 0).remove(0);
    let [a, b] = ["a", "b"].map(|name| batch.array(name).unwrap().data());
    assert_eq!(a, b);
    assert_ne!(a[..192], a[192..384]);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn the_evaluation_chain_matches_pillow() {
    const SCRIPT: &str = "
import sys
from PIL import Image
image = Image.open(sys.argv[1])
width, height = (int(64 * side / min(image.size)) for side in image.size)
left, top = round((width - 56) / 2), round((height - 56) / 2)
image = image.resize((width, height), Image.BILINEAR).crop((left, top, left + 56, top + 56))
sys.stdout.buffer.write(image.tobytes())
";
    let (python, folder) = (env::var("CENOTE_TEST_PYTHON").unwrap(), tempfile::tempdir().unwrap());
    for (height, width) in [(150, 201), (333, 97), (40, 47)] {
        let file = encoded(&noise(&[height, width, 3], 0), Codec::Jpeg);
        let path = folder.path().join("image.jpg");
        fs::write(&path, file.as_media().unwrap().bytes()).unwrap();
        let pillow = Command::new(&python).args(["-c", SCRIPT]).arg(path).output().unwrap();
        let ours = load(&file, 1, &[Transform::resize(64), Transform::center_crop(56)]).unwrap();
        // The pure-Rust decoder rounds a little differently from Pillow's libjpeg-turbo.
        let tolerance = if cenote_media::JPEG_DECODER.contains("turbo") { 1 } else { 8 };
        assert!(difference(ours[0].data(), &pillow.stdout) <= tolerance, "{height}×{width}");
    }
}
