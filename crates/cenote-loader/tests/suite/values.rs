//! Samples that keep their channels, and the transforms that change values.

use cenote_format::{Column, DType, Kind, Tensor};
use cenote_loader::Decode;

use crate::sources::{column, distance, failure, first, noise, numbers, numpy, steps};

#[test]
fn two_channels_are_moved_as_the_first_two_of_three_are() {
    let rgb = noise(&[30, 41, 3], 0);
    let pair = rgb.slice(&[0..30, 0..41, 0..2]).unwrap();
    for chain in
        ["random-resized-crop:17,flip", "flip,center-crop:33x20", "resize:50,center-crop:44"]
    {
        let [three, two] = [&rgb, &pair].map(|image| {
            let copies = vec![image.clone().into(); 8];
            first(column(Column::image("x"), copies).transform("x", steps(chain)))
        });
        assert_eq!(two.array("x").unwrap().shape()[3], 2);
        let expected: Vec<f64> =
            numbers(&three, "x").chunks(3).flat_map(|rgb| [rgb[0], rgb[1]]).collect();
        assert!(distance(&numbers(&two, "x"), &expected) <= 1.0, "{chain}");
    }
}

#[test]
fn a_deep_image_outside_the_usual_range_is_refused_until_it_has_a_range() {
    let image = |values: [i16; 3]| Tensor::from_vec([1, 1, 3], values.to_vec()).unwrap().into();
    let rows = [image([0, 100, 150]), image([-1000, 0, 3000])];
    let builder = column(Column::image("x").with_dtype(DType::I16), rows);
    let refusal = failure(builder.clone());
    assert!(refusal.starts_with("row 1: column \"x\": the int16 image has values from -1000 to"));
    assert!(refusal.contains("--pixel-range") && refusal.contains("--decode"), "{refusal}");
    let mapped = first(builder.clone().pixel_range("x", -100.0, 400.0));
    assert_eq!(numbers(&mapped, "x"), [51.0, 102.0, 128.0, 0.0, 51.0, 255.0]);

    for white in [0.0, f64::NAN, f64::INFINITY] {
        assert!(failure(builder.clone().pixel_range("x", 0.0, white)).contains("finite values"));
    }
    let native = builder.decode("x", Decode::Native).pixel_range("x", 0.0, 1.0);
    assert!(failure(native).starts_with("column \"x\": --pixel-range applies only"));
}

#[test]
fn a_range_applies_to_bytes_in_every_batch() {
    let image = Tensor::from_vec([1, 1, 3], vec![0u8, 17, 51]).unwrap();
    let builder = column(Column::image("x"), vec![image.into(); 3]).batch_size(1);
    for batch in builder.pixel_range("x", 0.0, 51.0).build().unwrap().epoch(0) {
        assert_eq!(numbers(&batch.unwrap(), "x"), [0.0, 85.0, 255.0]);
    }
}

#[test]
fn values_are_scaled_converted_and_reordered() {
    let image = Tensor::from_vec([1, 2, 3], vec![0u8, 51, 102, 153, 204, 255]).unwrap();
    let builder = column(Column::image("x"), [image.into()]);
    let cases = [
        ("to-float", DType::F32, [1, 2, 3], [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]),
        (
            "dtype:int16,channels-first",
            DType::I16,
            [3, 1, 2],
            [0.0, 153.0, 51.0, 204.0, 102.0, 255.0],
        ),
        (
            "normalize:0.5:0.5,dtype:float16",
            DType::F16,
            [1, 2, 3],
            [-1.0, -0.6, -0.2, 0.2, 0.6, 1.0],
        ),
        ("normalize:0/1/0:1/1/2", DType::F32, [1, 2, 3], [0.0, -0.8, 0.2, 0.6, -0.2, 0.5]),
    ];
    for (chain, dtype, shape, expected) in cases {
        let builder = builder.clone().transform("x", steps(chain));
        let (batch, empty) = (first(builder.clone()), first(builder.rank(1, 2)));
        let [array, empty] = [&batch, &empty].map(|batch| batch.array("x").unwrap());
        assert_eq!((array.dtype(), empty.dtype(), &array.shape()[1..]), (dtype, dtype, &shape[..]));
        assert!(distance(&numbers(&batch, "x"), &expected) < 1e-3, "{chain}");
    }
    let message = failure(builder.clone().transform("x", steps("dtype:int8")));
    assert_eq!(message, "row 0: column \"x\": 153 does not fit int8");
    assert!(failure(builder.transform("x", steps("normalize:0/0:1/1"))).contains("has 3 channels"));

    let table = column(Column::tensor("x", DType::I32), [vec![10i32, 30].into()]);
    assert_eq!(numbers(&first(table.transform("x", steps("normalize:20:5"))), "x"), [-2.0, 2.0]);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn deep_images_and_normalized_video_match_pillow_and_numpy() {
    let words =
        Tensor::new(DType::U16, [31, 47, 5], noise(&[31 * 47 * 10], 0).data().clone()).unwrap();
    for (dtype, tolerance) in [(DType::U16, 0.51), (DType::F32, 0.01)] {
        let image = words.cast(dtype).unwrap();
        let builder =
            column(Column::image("x"), [image.clone().into()]).decode("x", Decode::Native);
        let ours = first(builder.transform("x", steps("resize:12x60")));
        let pillow = "np.stack([Image.fromarray(x[..., c].astype('f4')).resize((60, 12), Image.BILINEAR) for c in range(5)], -1)";
        assert_eq!(ours.array("x").unwrap().dtype(), dtype);
        assert!(distance(&numbers(&ours, "x"), &numpy(&image, pillow)) <= tolerance);
    }

    let video = noise(&[9, 6, 8, 3], 1);
    let builder = column(Column::new("x", Kind::Video), [video.clone().into()]);
    let ours = first(
        builder.transform("x", steps("clip:3x2,center-crop:4,normalize:imagenet,channels-first")),
    );
    let expected = "((x[2:7:2, 1:5, 2:6] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)";
    assert_eq!(ours.array("x").unwrap().shape(), [1, 3, 3, 4, 4]);
    assert!(distance(&numbers(&ours, "x"), &numpy(&video, expected)) < 1e-5);
}
