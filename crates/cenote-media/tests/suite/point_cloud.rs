//! PLY files, written here from known values.

use cenote_format::{Column, DType, Kind, Result, Tensor};
use cenote_media::{decode, inspect, kind_of_name, point_properties};

use crate::damage;

fn points(file: impl Into<Vec<u8>>) -> Result<Tensor> {
    decode(Kind::PointCloud, &inspect(Kind::PointCloud, file.into().into())?)
}

/// A mesh whose faces come first, and whose colour comes before its position.
fn mesh(format: &str) -> Vec<u8> {
    let header = format!(
        "ply\nformat {format} 1.0\ncomment a test\nelement face 1\nproperty list uchar int corners\n\
         element vertex 2\nproperty uchar red\nproperty float x\nproperty float y\n\
         property float32 z\nproperty short heat\nend_header\n"
    );
    if format == "ascii" {
        return (header + "3 0 1 0\n255 0.1 -2 3e2 -7 \n\n10  4.5\t5 6 300\n").into();
    }
    let mut fields = vec![vec![3]];
    fields.extend([0, 1, 0].map(|corner: i32| corner.to_le_bytes().to_vec()));
    for (red, position, heat) in [(255, [0.1f32, -2.0, 300.0], -7i16), (10, [4.5, 5.0, 6.0], 300)] {
        fields.push(vec![red]);
        fields.extend(position.map(|number| number.to_le_bytes().to_vec()));
        fields.push(heat.to_le_bytes().to_vec());
    }
    fields.iter_mut().filter(|_| format.contains("big")).for_each(|field| field.reverse());
    [header.into(), fields.concat()].concat()
}

fn text(types: [&str; 3], body: &str) -> String {
    let [x, y, z] = types;
    let properties = format!("property {x} x\nproperty {y} y\nproperty {z} z");
    format!("ply\nformat ascii 1.0\nelement vertex 1\n{properties}\nend_header\n{body}")
}

#[test]
fn every_format_gives_the_same_points() {
    let numbers = vec![0.1f32, -2.0, 300.0, 255.0, -7.0, 4.5, 5.0, 6.0, 10.0, 300.0];
    let expected = Tensor::from_vec([2, 5], numbers).unwrap();
    for format in ["ascii", "binary_little_endian", "binary_big_endian"] {
        let file = mesh(format);
        assert_eq!(points(file.clone()).unwrap(), expected, "{format}");
        let media = inspect(Kind::PointCloud, file.clone().into()).unwrap();
        assert_eq!(point_properties(&media).unwrap(), ["x", "y", "z", "red", "heat"]);
        assert!(points(&file[..file.len() - 5]).is_err(), "{format}");

        let end = file.windows(11).position(|line| line == b"end_header\n").unwrap() + 11;
        let (lines, binary) = file.split_at(if format == "ascii" { file.len() } else { end });
        let lines = format!("\u{feff}{}", String::from_utf8_lossy(lines).replace('\n', "\r\n"));
        assert_eq!(points([lines.as_bytes(), binary].concat()).unwrap(), expected, "{format}");
        damage::check(Kind::PointCloud, &file, 3000);
    }
}

#[test]
fn mixed_types_widen_as_in_numpy() {
    for (types, dtype) in [
        (["uchar", "uchar", "uchar"], DType::U8),
        (["uchar", "char", "char"], DType::I16),
        (["uint", "short", "uchar"], DType::I64),
        (["float", "float", "ushort"], DType::F32),
        (["float", "float", "int"], DType::F64),
        (["double", "float", "float"], DType::F64),
    ] {
        let expected = Tensor::from_vec([1, 3], vec![1, 2, 3]).unwrap().cast(dtype).unwrap();
        assert_eq!(points(text(types, "1 2 3")).unwrap(), expected);
    }
}

#[test]
fn faults_are_named() {
    let good = text(["float", "float", "uchar"], "1 2 3\n");
    for (file, cause) in [
        (good.replace("1 2 3", "1,5 2 3"), "line 8"),
        (good.replace("1 2 3", "1 2 256"), "line 8"),
        (good.replace("1 2 3", "1 2 3 4"), "line 8"),
        (good.replace("uchar", "quad"), "line 6 of its header"),
        (good.replace(" z", " w"), "x, y and z"),
        (good.replace("vertex 1", "vertex 2"), "truncated"),
        (good.replace("vertex 1", "vertex 999999999999"), "CENOTE_MAX_DECODED_BYTES"),
        (good.replace("ply", "obj"), "not a PLY"),
    ] {
        let error = points(file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(points(good.replace("vertex 1", "vertex 0")).unwrap().shape(), [0, 3]);
    let flat = Tensor::from_vec([1, 2], vec![1f32, 2.0]).unwrap();
    assert!(Column::new("cloud", Kind::PointCloud).admit(flat.into()).is_err());
}

#[test]
fn names_give_kinds() {
    let names = ["a/scan.PLY", "b.Nii.GZ", "c.tar.gz", "d.MOV", "e.jpeg", "ply", "f.mp3/notes"];
    let kinds = [
        Some(Kind::PointCloud),
        Some(Kind::Volume),
        None,
        Some(Kind::Video),
        Some(Kind::Image),
        None,
        None,
    ];
    assert_eq!(names.map(kind_of_name), kinds);
}
