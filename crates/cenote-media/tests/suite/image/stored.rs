//! Cells keep the values that they had when they were stored, where new files are read otherwise.

use cenote_format::{Column, DType, Form};

use super::*;

#[test]
fn an_orientation_in_xmp_does_not_turn_a_cell_that_was_stored_upright() {
    let xmp = b"http://ns.adobe.com/xap/1.0/\0<a tiff:Orientation=\"6\"/>".to_vec();
    let file = jpeg([8, 16], ColorType::Rgb, |encoder| encoder.add_app_segment(1, xmp).unwrap());
    assert_eq!(decode(&file).unwrap(), decode(&oriented_jpeg([8, 16], 6)).unwrap());

    let stored = Media::new(Form::new(Codec::Jpeg, DType::U8, [8, 16, 3]), file.into());
    let upright = decode(&oriented_jpeg([8, 16], 1)).unwrap();
    assert_eq!(cenote_media::decode(Kind::Image, &stored).unwrap(), upright);
}

#[test]
fn deep_colours_stay_premultiplied_in_a_cell_that_was_stored_so() {
    let pixel = [1000u16, 2000, 0, 13_107];
    let mut file = [&b"II*\0\x10\0\0\0"[..], bytemuck::cast_slice(&pixel), &[8, 0]].concat();
    let tags = [(256, 1), (257, 1), (258, 16), (262, 2), (273, 8), (277, 4), (279, 8), (338, 1)];
    for (tag, value) in tags {
        file.extend([tag, 3, 1, 0, value, 0].map(u16::to_le_bytes).concat());
    }
    file.extend([0; 4]);
    assert_eq!(decode(&file).unwrap().to_vec::<u16>().unwrap(), [5000, 10_000, 0, 13_107]);
    let column = Column::new("image", Kind::Image).with_codec(Codec::Tiff);
    column.admit(inspect(&file).unwrap().into()).unwrap();

    let stored = Media::new(Form::new(Codec::Tiff, DType::U16, [1, 1, 4]), file.into());
    assert_eq!(cenote_media::decode(Kind::Image, &stored).unwrap().to_vec::<u16>().unwrap(), pixel);
}
