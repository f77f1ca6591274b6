//! `TableWriter`.

use std::{error::Error, io};

use cenote_format::{Codec, Column, DType, Kind, Tensor, Value};
use cenote_interop::{Format, TableWriter};

use super::{import_file, table};
use crate::scratch::{assert_warns, options};

fn written(
    format: Format,
    columns: &[Column],
    batch: &[Vec<Value>],
    exact: bool,
) -> (Vec<u8>, Vec<String>) {
    let mut out = Vec::new();
    let mut writer = TableWriter::new(format, columns, &mut out, exact).unwrap();
    writer.write(batch).unwrap();
    let warnings = writer.finish().unwrap();
    (out, warnings)
}

fn sample() -> (Vec<Column>, Vec<Vec<Value>>) {
    let pixels = Tensor::from_vec([1, 2, 1], vec![7u8, 9]).unwrap();
    let cells: [(Column, Value); 8] = [
        (Column::scalar("_id", DType::I64), 3i64.into()),
        (Column::image("image"), cenote_media::encode(&pixels, Codec::Png).unwrap().into()),
        (Column::label("label", ["cat", "dog"]), 1i32.into()),
        (Column::tensor("x", DType::F32), vec![0.1f32, f32::NAN, f32::NEG_INFINITY].into()),
        (Column::scalar("x", DType::Bool), true.into()),
        (Column::new("notes", Kind::Json), "{\"a\":\n1}".into()),
        (Column::new("time", Kind::Timestamp), 1_500_000i64.into()),
        (Column::new("blob", Kind::Bytes), bytes::Bytes::from_static(b"hi").into()),
    ];
    cells.into_iter().map(|(column, value)| (column, vec![value, Value::Null])).unzip()
}

#[test]
fn json_lines_are_valid_json_with_decoded_images_and_class_numbers() {
    let (columns, batch) = sample();
    let (out, warnings) = written(Format::Jsonl, &columns, &batch, false);
    let lines: Vec<_> = str::from_utf8(&out).unwrap().lines().collect();
    let first = r#"{"_id":3,"image":[[[7],[9]]],"label":1,"x":[0.1,"NaN","-Infinity"],"x_2":true,"notes":{"a": 1},"time":"1970-01-01T00:00:01.500Z","blob":"aGk="}"#;
    assert_eq!(lines[0], first);
    let second: serde_json::Value = serde_json::from_str(lines[1]).unwrap();
    assert!(second.as_object().unwrap().values().all(serde_json::Value::is_null));
    assert_warns(&warnings, "x_2");
}

#[test]
fn csv_has_class_names_and_keeps_a_row_of_nulls() {
    let (columns, batch) = sample();
    let (out, warnings) = written(Format::Csv, &columns, &batch, false);
    let expected = "_id,image,label,x,x,notes,time,blob\n\
        3,\"[[[7],[9]]]\",dog,\"[0.1,\"\"NaN\"\",\"\"-Infinity\"\"]\",true,\"{\"\"a\"\":\n1}\",\
        1970-01-01T00:00:01.500Z,aGk=\n\"\",,,,,,,\n";
    assert_eq!((str::from_utf8(&out).unwrap(), &warnings[..]), (expected, &[][..]));
}

#[test]
fn parquet_takes_ids_and_repeated_names() {
    let (columns, batch) = sample();
    let (dataset, _) =
        import_file("a.parquet", written(Format::Parquet, &columns, &batch, false).0, options());
    assert_eq!(table(&dataset)["x_2"], serde_json::json!([1, null]));
    assert_eq!(table(&dataset)["label"], serde_json::json!(["dog", null]));
}

#[test]
fn formulas_stay_text_in_a_spreadsheet() {
    let texts = ["=1+1", " @x", "+a", "-a", "\t=1", "'=1", "-1.5", "a;=b", "it's"];
    let (columns, batch) = ([Column::text("=name")], [texts.map(Value::from).to_vec()]);
    let (out, warnings) = written(Format::Csv, &columns, &batch, false);
    let escaped = "'=name\n'=1+1\n' @x\n'+a\n'-a\n\"'\t=1\"\n''=1\n-1.5\n\"a;=b\"\nit's\n";
    assert_eq!(str::from_utf8(&out).unwrap(), escaped);
    assert_warns(&warnings, "--exact");
    let (out, warnings) = written(Format::Csv, &columns, &batch, true);
    assert!(out.starts_with(b"=name\n=1+1\n") && warnings.is_empty());
}

#[test]
fn a_closed_pipe_can_be_told_from_other_errors() {
    struct Closed;
    impl io::Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let numbers: Vec<_> =
        (0..40_000u64).map(|n| n.wrapping_mul(0x9E37_79B9_7F4A_7C15).into()).collect();
    for format in [Format::Csv, Format::Jsonl, Format::Parquet] {
        let columns = [Column::scalar("n", DType::U64)];
        let mut writer = TableWriter::new(format, &columns, Closed, false).unwrap();
        let error = writer
            .write(std::slice::from_ref(&numbers))
            .and_then(|()| writer.finish())
            .unwrap_err();
        let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        assert_eq!(
            cause.map(io::Error::kind),
            Some(io::ErrorKind::BrokenPipe),
            "{format}: {error}"
        );
    }
}

#[test]
fn misuse_is_refused() {
    assert!(TableWriter::new(Format::Coco, &[], Vec::new(), false).is_err());
    let mut writer =
        TableWriter::new(Format::Parquet, &[Column::text("a")], Vec::new(), false).unwrap();
    assert!(writer.write(&[]).unwrap_err().to_string().contains("1 columns"));
    assert!(writer.write(&[vec![1u8.into()]]).unwrap_err().to_string().contains("\"a\""));
}
