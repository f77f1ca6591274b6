//! The form that each kind of column takes in a batch.

use cenote_format::{BoxFormat, BoxUnit, Codec, Column, DType, Kind, Tensor, Value};
use cenote_loader::{Collate, Decode, Loader};

use crate::sources::{batches, column, encoded, failure, first, noise, snapshot};

#[test]
fn arrays_of_every_dtype_stack() {
    for &dtype in DType::ALL {
        let sample = |values: [u8; 2]| Tensor::vector(values.to_vec()).cast(dtype).unwrap().into();
        let batch = first(column(Column::tensor("x", dtype), [[0, 1], [1, 1], [1, 0]].map(sample)));
        let array = batch.array("x").unwrap();
        assert_eq!((array.dtype(), array.shape()), (dtype, &[3, 2][..]));
        assert_eq!(
            array.data(),
            Tensor::vector(vec![0u8, 1, 1, 1, 1, 0]).cast(dtype).unwrap().data()
        );
    }
}

#[test]
fn a_batch_with_ragged_arrays_or_a_null_is_a_list_unless_the_loader_is_strict() {
    let (one, two) = (Value::from(vec![1i16]), Value::from(vec![1i16, 2]));
    for (odd, fault) in
        [(two, "int16 2 cannot be stacked with row 2's int16 1"), (Value::Null, "NULL")]
    {
        let values = [one.clone(), one.clone(), one.clone(), odd];
        let builder = column(Column::tensor("x", DType::I16), values.clone()).batch_size(2);
        let batches = batches(&builder.clone().build().unwrap(), 0);
        assert_eq!(batches[0].array("x").unwrap().shape(), [2, 1]);
        assert_eq!(batches[1].list("x").unwrap(), &values[2..]);
        assert!(batches[1].array("x").unwrap_err().to_string().contains("read it with `list`"));

        let message = failure(builder.clone().strict(true));
        assert!(message.starts_with(&format!("row 3: column \"x\": {fault}")), "{message}");
        let listed = first(builder.strict(true).collate("x", Collate::List));
        assert_eq!(listed.list("x").unwrap(), &values[..2]);
    }
}

#[test]
fn text_boxes_and_multiple_labels_are_always_lists() {
    let boxes = Value::from(Tensor::from_vec([1, 4], vec![1f32, 2.0, 3.0, 4.0]).unwrap());
    let columns = [
        Column::text("caption"),
        Column::scalar("score", DType::F32),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::labels("labels", ["a", "b"]),
    ];
    // Enough rows for several jobs, whose lists must be joined in order.
    let caption = |row: usize| Value::from((!row.is_multiple_of(7)).then(|| format!("é{row}")));
    let row = |row| [caption(row), 0.5f32.into(), boxes.clone(), vec![1i32, 0].into()];
    let batch = first(Loader::builder(snapshot(columns, (0..900).map(row))).batch_size(900));
    assert_eq!(batch.list("caption").unwrap(), (0..900).map(caption).collect::<Vec<_>>());
    assert_eq!(batch.array("score").unwrap().to_vec::<f32>().unwrap(), [0.5; 900]);
    assert_eq!(batch.list("boxes").unwrap(), vec![boxes; 900]);
    assert_eq!(batch.list("labels").unwrap(), vec![Value::from(vec![1i64, 0]); 900]);
    assert!(batch.column("boxe").unwrap_err().to_string().contains("did you mean \"boxes\""));
}

#[test]
fn images_of_different_sizes_need_a_transform_or_a_list() {
    let images = [noise(&[4, 6, 3], 0), noise(&[5, 6, 3], 1)];
    let builder = column(Column::image("image"), images.iter().map(|i| encoded(i, Codec::Png)));
    let message = failure(builder.clone());
    assert!(message.starts_with("row 1: column \"image\": uint8 5×6×3 cannot"), "{message}");
    assert!(message.contains("resize:224x224"), "{message}");
    let batch = first(builder.collate("image", Collate::List));
    assert_eq!(batch.list("image").unwrap(), images.map(Value::from));
}

#[test]
fn images_are_rgb_unless_asked_otherwise() {
    let deep = Tensor::from_vec([1, 2, 1], vec![257u16 * 9, 65_535]).unwrap();
    let file = encoded(&deep, Codec::Png);
    let builder = column(Column::image("image"), [file.clone()]);
    assert_eq!(first(builder.clone()).array("image").unwrap().data(), [9, 9, 9, 255, 255, 255]);

    let native = first(builder.clone().decode("image", Decode::Native));
    assert_eq!(native.array("image").unwrap().to_vec::<u16>().unwrap(), [257 * 9, 65_535]);
    assert_eq!(first(builder.decode("image", Decode::Skip)).list("image").unwrap(), [file]);
}

#[test]
fn arrays_whose_channels_are_not_colours_are_left_alone() {
    for channels in [2, 5] {
        let image = noise(&[3, 4, channels], 0);
        let batch = first(column(Column::image("image"), [image.clone().into()]));
        assert_eq!(batch.array("image").unwrap().data(), image.data());
    }
}

#[test]
fn masks_and_sequences_of_images_are_decoded() {
    let (mask, frame) = (noise(&[3, 4], 0), noise(&[2, 2, 3], 1));
    let png = encoded(&mask, Codec::Png).as_media().unwrap().bytes().clone();
    let file = cenote_media::inspect(Kind::Mask, png).unwrap();
    let batch = first(column(Column::new("mask", Kind::Mask), [file.into(), mask.clone().into()]));
    assert_eq!(batch.array("mask").unwrap().shape(), [2, 3, 4]);
    assert_eq!(batch.array("mask").unwrap().data(), mask.data().repeat(2));

    let frames = Value::Sequence(vec![encoded(&frame, Codec::Png), Value::Null]);
    let batch = first(column(Column::image("frames").into_sequence(), [frames]));
    assert_eq!(batch.list("frames").unwrap(), [Value::Sequence(vec![frame.into(), Value::Null])]);
}

#[test]
fn ragged_samples_are_padded_on_every_axis_with_their_lengths() {
    let sample = |shape: [usize; 2], numbers: &[i16]| Tensor::from_vec(shape, numbers.to_vec());
    let samples = [sample([1, 3], &[1, 2, 3]), sample([2, 1], &[4, 5]), sample([0, 2], &[])];
    let values = samples.into_iter().map(|sample| sample.unwrap().into()).chain([Value::Null]);
    let builder = column(Column::tensor("x", DType::I16), values);
    let batch = first(builder.clone().collate("x", "pad:-7".parse().unwrap()));
    let array = batch.array("x").unwrap();
    assert_eq!((array.shape(), batch.lengths("x").unwrap()), (&[4, 2, 3][..], vec![1, 2, 0, 0]));
    let expected = [[1, 2, 3, -7, -7, -7], [4, -7, -7, 5, -7, -7], [-7; 6], [-7; 6]];
    assert_eq!(array.to_vec::<i16>().unwrap(), expected.concat());
    let shapes: Vec<_> = array.shapes().unwrap().iter().map(|own| own.as_deref()).collect();
    assert_eq!(shapes, [Some(&[1, 3][..]), Some(&[2, 1]), Some(&[0, 2]), None]);

    let message = failure(builder.collate("x", Collate::Pad(0.5)));
    assert_eq!(message, "column \"x\" cannot be padded: 0.5 does not fit int16");
    let ranks = column(Column::tensor("x", DType::U8), [1u8.into(), vec![1u8].into()]);
    let message = failure(ranks.collate("x", Collate::Pad(0.0)));
    assert!(message.starts_with("row 1: column \"x\": uint8 1 cannot be padded"), "{message}");
}

#[test]
fn a_padded_batch_with_no_samples_keeps_its_fixed_axes() {
    let boxes = column(Column::boxes("x", BoxFormat::Ltwh, BoxUnit::Pixels), [Value::Null]);
    let boxes = boxes.collate("x", Collate::Pad(0.0));
    assert_eq!(first(boxes.clone()).array("x").unwrap().shape(), [1, 0, 4]);
    assert_eq!(first(boxes.rank(1, 2)).array("x").unwrap().shape(), [0, 0, 4]);
}

#[test]
fn text_and_undecoded_files_are_padded_as_bytes() {
    let text = column(Column::text("x"), ["é".into(), "abc".into()]);
    let batch = first(text.collate("x", Collate::Pad(0.0)));
    assert_eq!(batch.array("x").unwrap().data(), "é\0abc".as_bytes());
    assert_eq!(batch.lengths("x").unwrap(), [2, 3]);

    let file = encoded(&noise(&[4, 6, 3], 0), Codec::Png);
    let files = column(Column::image("x"), [file.clone()]).decode("x", Decode::Skip);
    let batch = first(files.collate("x", Collate::Pad(0.0)));
    assert_eq!(batch.array("x").unwrap().data(), file.as_media().unwrap().bytes());
}
