//! Tables against what other libraries wrote.

#![cfg(test)]

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, RecordBatch},
    compute::concat_batches,
    datatypes::{Float64Type, Int64Type},
};
use cenote_store::{Store, block_on};
use cenote_tables::{File, Format, Options, Table};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

type Row = (i64, f64, String);

fn batches(bytes: Vec<u8>, format: Format) -> Vec<RecordBatch> {
    let store = Store::memory();
    let size = bytes.len() as u64;
    block_on(store.put("file", vec![bytes.into()])).unwrap();
    let file = File::in_store("file", store, "file".into(), size);
    let table = Table::open(vec![file], format, &Options::default()).unwrap();
    let columns: Vec<_> = (0..table.schema().fields().len()).collect();
    let mut batches = Vec::new();
    let keep = |batch| {
        batches.push(batch);
        Ok(())
    };
    table.read(&columns, keep).unwrap();
    batches
}

/// Rows for several blocks, whose text is full of what could be taken for a record's end.
fn awkward_rows() -> Vec<Row> {
    let mut random = StdRng::seed_from_u64(1);
    let pieces = ["\"", "\"\"", ",", "\n", "\r\n", "\r", " ", "é", "word", "}", "{", "\\", "]"];
    let row = |_| {
        let length = random.random_range(0..12);
        let text: String = (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        (random.random(), random.random::<f64>() - 0.5, text + "x")
    };
    (0..25_000).map(row).collect()
}

fn assert_gives(bytes: Vec<u8>, format: Format, rows: &[Row]) {
    let batches = batches(bytes, format);
    assert!(batches.len() > 2, "it is only {} blocks", batches.len());
    let all = concat_batches(batches[0].schema_ref(), &batches).unwrap();
    assert_eq!(all.num_rows(), rows.len());
    for (at, (n, x, s)) in rows.iter().enumerate() {
        assert_eq!(all["n"].as_primitive::<Int64Type>().value(at), *n);
        assert_eq!(all["x"].as_primitive::<Float64Type>().value(at), *x);
        assert_eq!(all["s"].as_string::<i32>().value(at), s);
    }
}

#[test]
fn blocks_of_csv_end_where_its_records_do() {
    let rows = awkward_rows();
    for end in [csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')] {
        let mut writer = csv::WriterBuilder::new().terminator(end).from_writer(Vec::new());
        writer.write_record(["n", "x", "s"]).unwrap();
        rows.iter().for_each(|row| writer.serialize(row).unwrap());
        assert_gives(writer.into_inner().unwrap(), Format::Csv, &rows);
    }
}

#[test]
fn blocks_of_json_end_where_its_objects_do() {
    let rows = awkward_rows();
    let objects: Vec<_> =
        rows.iter().map(|(n, x, s)| serde_json::json!({"n": n, "x": x, "s": s})).collect();
    let lines: Vec<_> = objects.iter().map(ToString::to_string).collect();
    assert_gives(lines.join("\n").into(), Format::JsonLines, &rows);
    assert_gives(serde_json::to_vec(&objects).unwrap(), Format::JsonLines, &rows);
    assert_gives(serde_json::to_vec_pretty(&objects).unwrap(), Format::JsonLines, &rows);
}

#[test]
fn a_few_large_rows_among_many_small_ones_are_not_one_batch() {
    let large = vec![7; 100 << 10];
    let values = (0..100_000).map(|row| if row < 800 { &large[..] } else { b"" });
    let column: ArrayRef = Arc::new(BinaryArray::from_iter_values(values));
    let batch = RecordBatch::try_from_iter([("blob", column)]).unwrap();
    let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(plain)).unwrap();
    writer.write(&batch).unwrap();

    let batches = batches(writer.into_inner().unwrap(), Format::Parquet);
    let sizes = batches.iter().map(|batch| batch["blob"].as_binary::<i32>().value_data().len());
    assert_eq!(sizes.clone().sum::<usize>(), 800 * large.len());
    assert!(sizes.max().unwrap() <= 16 << 20);
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 100_000);
    assert!(batches.len() < 40, "the small rows came in {} batches", batches.len());
}
