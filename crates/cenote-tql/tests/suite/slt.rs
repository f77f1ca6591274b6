//! Runs the sqllogictest files in `tests/slt`, each on a new dataset with the tag `v1`.

use std::{fs, future::ready, path::Path};

use cenote_format::Error;
use cenote_store::block_on;
use cenote_tql::Session;
use cenote_version::Dataset;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::fixture::{clips, pets, show, values};

struct Connection(Session);

impl DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, tql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let cell =
            |value| Some(show(value)).filter(|text| !text.is_empty()).unwrap_or("(empty)".into());
        let rows = values(&mut self.0, tql)?;
        let rows: Vec<Vec<String>> =
            rows.iter().map(|row| row.iter().map(cell).collect()).collect();
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)],
            rows,
        })
    }
}

fn run_folder(name: &str, create: fn() -> Dataset) {
    let (mut records, mut failures) = (0, Vec::new());
    for file in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/slt").join(name)).unwrap()
    {
        let dataset = create();
        block_on(dataset.create_tag("v1")).unwrap();
        let mut runner = Runner::new(|| ready(Ok(Connection(Session::new(&dataset)))));
        for record in sqllogictest::parse_file(file.unwrap().path()).unwrap() {
            records += 1;
            failures.extend(runner.run(record).err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(records > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn on_pets() {
    run_folder("pets", pets);
}

#[test]
fn on_clips() {
    run_folder("clips", clips);
}
