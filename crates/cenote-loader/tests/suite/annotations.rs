//! Boxes, masks and points against the image that they move with, and against Pillow.

use cenote_format::{BoxFormat, BoxUnit, Codec, Column, DType, Kind, Tensor, Value};
use cenote_loader::{Decode, Loader};
use serde_json::json;

use crate::sources::{
    column, distance, encoded, failure, first, noise, numbers, numpy, snapshot, steps,
};

fn floats(shape: &[usize], numbers: &[f32]) -> Value {
    Tensor::from_vec(shape, numbers.to_vec()).unwrap().into()
}

/// The left, top, right and bottom edges of the pixels that are set.
fn edges(pixels: impl Iterator<Item = bool>, width: usize) -> Option<[f64; 4]> {
    let set = pixels.enumerate().filter(|(_, is_set)| *is_set);
    let squares = set.map(|(at, _)| [at % width, at / width, at % width + 1, at / width + 1]);
    let join = |a: [usize; 4], b: [usize; 4]| {
        [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
    };
    squares.reduce(join).map(|edges| edges.map(|edge| edge as f64))
}

/// A white rectangle from (12, 9) to (42, 30) in an image of 80 × 60 is described in every way.
#[test]
fn every_annotation_stays_on_its_object() {
    let inside = |at: usize| (12..42).contains(&(at % 80)) && (9..30).contains(&(at / 80));
    let mask: Vec<bool> = (0..60 * 80).map(inside).collect();
    let image = mask.iter().flat_map(|&set| [u8::from(set) * 255; 3]).collect();
    let classes = mask.iter().map(|&set| u16::from(set) * 700).collect();
    let columns = [
        Column::boxes("ltwh", BoxFormat::Ltwh, BoxUnit::Pixels).with_dtype(DType::I32),
        Column::image("image"),
        Column::boxes("ltrb", BoxFormat::Ltrb, BoxUnit::Pixels),
        Column::boxes("ccwh", BoxFormat::Ccwh, BoxUnit::Fractions),
        Column::new("mask", Kind::Mask),
        Column::new("masks", Kind::InstanceMasks),
        Column::new("polygons", Kind::Polygons),
        Column::new("points", Kind::Points),
    ];
    let row = [
        Tensor::from_vec([1, 4], vec![12, 9, 30, 21]).unwrap().into(),
        encoded(&Tensor::from_vec([60, 80, 3], image).unwrap(), Codec::Png),
        floats(&[1, 4], &[12.0, 9.0, 42.0, 30.0]),
        floats(&[1, 4], &[27.0 / 80.0, 19.5 / 60.0, 30.0 / 80.0, 21.0 / 60.0]),
        Tensor::from_vec([60, 80], classes).unwrap().into(),
        Tensor::from_vec([2, 60, 80], [vec![false; 60 * 80], mask].concat()).unwrap().into(),
        vec![floats(&[2, 2], &[12.0, 9.0, 42.0, 30.0])].into(),
        floats(&[2, 2], &[12.0, 9.0, 42.0, 30.0]),
    ];
    let rows = snapshot(columns, vec![row; 12]);
    let chains = [
        "random-resized-crop:40x50,flip",
        "flip,resize:45,center-crop:40x50",
        "flip,center-crop:41x51,flip",
        "resize:20x30,flip,center-crop:33x41",
    ];
    let (mut cut, mut seen) = (0, 0);
    for chain in chains {
        let loader = Loader::builder(rows.clone()).batch_size(1).transform("image", steps(chain));
        for batch in loader.build().unwrap().epoch(0).map(Result::unwrap) {
            let &[_, height, width, _] = batch.array("image").unwrap().shape() else { panic!() };
            let (get, size) = (|name| numbers(&batch, name), [width as f64, height as f64]);
            let (ltrb, ltwh, ccwh) = (get("ltrb"), get("ltwh"), get("ccwh"));
            let side = |at: usize| [-0.5, 0.5][at / 2] * ccwh[2 + at % 2];
            let centred = [0, 1, 2, 3].map(|at| (ccwh[at % 2] + side(at)) * size[at % 2]);
            let sized = [ltwh[0], ltwh[1], ltwh[0] + ltwh[2], ltwh[1] + ltwh[3]];
            let ends = get("points");
            let ends = [ends[0].min(ends[2]), ends[1], ends[0].max(ends[2]), ends[3]];
            let clipped = [0, 1, 2, 3].map(|at| ends[at].clamp(0.0, size[at % 2]));
            for same in [centred, sized, clipped] {
                assert!(distance(&same, &ltrb) < 1e-4, "{chain}: {same:?} {ltrb:?}");
            }
            assert_eq!(get("polygons"), get("points"));
            cut += u32::from(ends != clipped);

            let mask = get("mask");
            assert!(mask.iter().all(|class| [0.0, 700.0].contains(class)));
            let planes = [vec![0.0; mask.len()], mask.iter().map(|class| class / 700.0).collect()];
            assert_eq!(get("masks"), planes.concat());
            if (ltrb[2] - ltrb[0]).min(ltrb[3] - ltrb[1]) > 4.0 {
                let white = edges(get("image").iter().step_by(3).map(|&red| red > 127.0), width);
                let masked = edges(mask.iter().map(|&class| class > 0.0), width);
                assert!(distance(&white.unwrap(), &ltrb) <= 1.0, "{chain}: {white:?} {ltrb:?}");
                assert!(distance(&masked.unwrap(), &ltrb) <= 0.501, "{chain}: {masked:?} {ltrb:?}");
                seen += 1;
            }
        }
    }
    assert!(cut > 10 && seen > 40, "{cut} {seen}");
}

#[test]
fn keypoints_change_sides_where_the_column_says_so_and_vanish_outside() {
    let load = |keypoints: Column| {
        let points = [5.0, 1.0, 2.0, 3.0, 2.0, 1.0, 9.0, 3.0, 2.0, 4.0, 4.0, 0.0];
        let row = [noise(&[6, 10, 3], 0).into(), floats(&[1, 4, 3], &points)];
        let rows = snapshot([Column::image("image"), keypoints], vec![row; 16]);
        Loader::builder(rows).transform("image", steps("center-crop:6,flip"))
    };
    let plain = Column::new("keypoints", Kind::Keypoints);
    let kept = [3.0, 1.0, 2.0, 1.0, 2.0, 1.0, 0.0, 0.0, 0.0, 4.0, 4.0, 0.0];
    let mirrored = [3.0, 1.0, 2.0, 5.0, 2.0, 1.0, 0.0, 0.0, 0.0, 4.0, 4.0, 0.0];
    let swapped = [3.0, 1.0, 2.0, 0.0, 0.0, 0.0, 5.0, 2.0, 1.0, 4.0, 4.0, 0.0];
    let with = |flip| plain.clone().with_metadata("flip", flip);
    for (keypoints, flipped) in [(plain.clone(), mirrored), (with(json!([0, 2, 1, 3])), swapped)] {
        let batch = first(load(keypoints));
        let (images, points) = (batch.array("image").unwrap().data(), numbers(&batch, "keypoints"));
        let is_kept = images.chunks(108).map(|own| own[..3] == noise(&[6, 10, 3], 0).data()[6..9]);
        let expected: Vec<_> =
            is_kept.map(|is_kept| if is_kept { kept } else { flipped }).collect();
        assert!(expected.contains(&kept) && expected.contains(&flipped));
        assert_eq!(points, expected.concat());
    }
    assert!(failure(load(with(json!([1, 2, 0, 3])))).contains("the number of its mirror image"));
    assert!(failure(load(with(json!([1, 0])))).contains("an object has 4 keypoints"));
}

#[test]
fn an_annotation_follows_the_image_of_its_group_or_the_one_that_is_named() {
    let rows = |names: [&str; 3]| {
        let boxes = Column::boxes(names[2], BoxFormat::Ltrb, BoxUnit::Pixels);
        let [small, large] = [4, 8].map(|side| noise(&[side, side, 3], 0).into());
        let row = [small, large, floats(&[1, 4], &[1.0; 4])];
        let rows = snapshot([Column::image(names[0]), Column::image(names[1]), boxes], [row]);
        let builder = Loader::builder(rows).transform(names[0], steps("resize:16"));
        builder.transform(names[1], steps("resize:16"))
    };
    assert_eq!(numbers(&first(rows(["a/x", "b/x", "b/boxes"])), "b/boxes"), [2.0; 4]);
    let unclear = rows(["a", "b", "boxes"]);
    let message = failure(unclear.clone());
    assert!(message.contains("could belong to column \"a\" or to column \"b\""), "{message}");
    for (image, side) in [(Some("a"), 4.0), (Some("b"), 2.0), (None, 1.0)] {
        assert_eq!(numbers(&first(unclear.clone().follow("boxes", image)), "boxes"), [side; 4]);
    }
    assert!(failure(unclear.follow("boxes", Some("c"))).contains("not an image that is loaded"));
}

#[test]
fn a_mask_of_another_size_is_refused_and_no_masks_are_no_fault() {
    let rows = |kind, mask: Tensor| {
        let columns = [Column::image("image"), Column::new("mask", kind)];
        let rows = snapshot(columns, [[noise(&[8, 8, 3], 0).into(), mask.into()]]);
        Loader::builder(rows).transform("image", steps("resize:2"))
    };
    let halved = rows(Kind::Mask, noise(&[4, 4], 0));
    let message = failure(halved.clone());
    assert!(
        message.starts_with("row 0: column \"mask\": the mask is 4×4 and its image 8×8"),
        "{message}"
    );
    assert!(failure(halved.clone().decode("mask", Decode::Skip)).contains("it is not decoded"));
    assert_eq!(numbers(&first(halved.transform("mask", steps("resize:3"))), "mask").len(), 9);
    let none =
        first(rows(Kind::InstanceMasks, Tensor::new(DType::Bool, [0, 0, 0], vec![]).unwrap()));
    assert_eq!(none.list("mask").unwrap()[0].as_tensor().unwrap().shape(), [0, 2, 2]);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn masks_are_resized_as_pillow_resizes_them() {
    for [from, height, width] in [[60, 40, 15], [33, 70, 99], [50, 35, 20]] {
        let mask = noise(&[from, 90], 0);
        let builder = column(Column::new("x", Kind::Mask), [mask.clone().into()]);
        let ours = first(builder.transform("x", steps(&format!("resize:{height}x{width}"))));
        let pillow = format!("Image.fromarray(x).resize(({width}, {height}), Image.NEAREST)");
        assert_eq!(numbers(&ours, "x"), numpy(&mask, &pillow));
    }
}
