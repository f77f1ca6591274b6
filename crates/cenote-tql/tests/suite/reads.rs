//! What a query costs, in bytes read from the store.

use std::process::Command;

use cenote_dataset::{RowSource, link_to};
use cenote_format::{Column, Compression, DType, Kind, Schema, Tensor, Value};
use cenote_store::block_on;
use cenote_tql::{Outcome, Query, Session};
use cenote_version::Dataset;

use crate::fixture::{append, create, noise, photo, text, values};

const PHOTOS: u64 = 60;

/// A dataset of photos, and the size of one.
fn photos() -> (Dataset, u64) {
    let columns = vec![Column::scalar("n", DType::I64), Column::image("image")];
    let rows =
        (0..PHOTOS).map(|at| vec![Value::from(at as i64), photo(at, 200 + at as usize % 3, 200)]);
    (create(columns, rows), photo(0, 202, 200).size() as u64)
}

/// The bytes that `work` reads on a handle with empty caches.
fn cold<T>(dataset: &Dataset, work: impl FnOnce(&Dataset) -> T) -> (T, u64) {
    let fresh = block_on(Dataset::open(dataset.store().clone())).unwrap();
    let before = fresh.store().stats();
    let result = work(&fresh);
    (result, (fresh.store().stats() - before).bytes_read)
}

fn cost(dataset: &Dataset, tql: &str) -> (String, u64) {
    cold(dataset, |dataset| text(&mut Session::new(dataset), tql))
}

#[test]
fn pixels_are_read_only_for_rows_that_need_them() {
    let (dataset, size) = photos();
    for (tql, wanted, images) in [
        ("SELECT COUNT(*), COUNT(image)", "60|60", 0),
        (
            "SELECT COUNT(*) WHERE SHAPE(image)[0] = 201 AND NDIM(image) = 3 AND NBYTES(image) < SIZE(image) * 9",
            "20",
            0,
        ),
        ("SELECT COUNT(*) FROM (SELECT MEAN(image) AS unused, n) WHERE n < 5", "5", 0),
        ("SELECT SHAPE(image[5:5]) LIMIT 1", "[0,200,3]", 0),
        (
            "SELECT SHAPE(image[40:60, 17:41, :]), SIZE(image[n][::2]), SHAPE(image[999]) WHERE n = 7",
            "[20,24,3]|300|NULL",
            0,
        ),
        ("SELECT SHAPE(image[40:60, 17:41, :] + 1) WHERE n = 7", "[20,24,3]", 1),
        (
            "SELECT COUNT(CASE WHEN n > 1 THEN NULL WHEN MEAN(image) > 0 THEN STD(image) END)",
            "2",
            2,
        ),
        ("SELECT n WHERE MEAN(image) > 0 AND n % 30 = 1", "1; 31", 2),
        ("SELECT n WHERE AMAX(image) > 0 AND SHAPE(image)[0] = 202 AND n < 6", "2; 5", 2),
        ("SELECT AMAX(image) > 0 ORDER BY n DESC LIMIT 2", "true; true", 2),
        (
            "SELECT SIZE(crop + 1) FROM (SELECT n, image[:2, :2] AS crop ORDER BY -n) WHERE n % 2 = 0 LIMIT 1",
            "12",
            1,
        ),
        (
            "SELECT SIZE(c + 1) FROM (SELECT n, image[:1] AS c) a JOIN (VALUES (3), (40)) b (k) ON n = k",
            "600; 600",
            2,
        ),
        (
            "SELECT AMAX(image) > 0 FROM (SELECT image WHERE n > 9 UNION ALL SELECT image) LIMIT 1",
            "true",
            1,
        ),
        ("SELECT MEAN(image) > 0 WHERE n = 1 AND MEAN(image) > 1 ORDER BY MEAN(image)", "true", 1),
    ] {
        let (found, bytes) = cost(&dataset, tql);
        assert_eq!(found, wanted, "{tql}");
        assert!(
            (images * size * 9 / 10..images * size + size / 2).contains(&bytes),
            "{tql}: {bytes} bytes; an image has {size}"
        );
    }
    let (_, bytes) = cost(&dataset, "SELECT n WHERE MEAN(image) > 0 LIMIT 1");
    assert!(bytes < PHOTOS * size / 2, "a limit must stop a costly filter: {bytes}");
}

#[test]
fn a_stored_cell_comes_unread() {
    let (dataset, size) = photos();
    let (forms, bytes) = cold(&dataset, |dataset| {
        block_on(async {
            let Outcome::Rows(mut rows) =
                Session::new(dataset).execute("SELECT * ORDER BY n DESC").await.unwrap()
            else {
                panic!()
            };
            rows.next().await.unwrap().unwrap()[1]
                .iter()
                .map(|cell| cell.form().unwrap().to_string())
                .collect::<Vec<_>>()
        })
    });
    assert_eq!((forms.len(), forms[0].as_str()), (60, "jpeg 202×200×3"));
    assert!(bytes < size / 2, "{bytes}");
}

#[test]
fn a_view_computes_a_crop_when_it_is_asked_for() {
    let (dataset, size) = photos();
    let (view, bytes) = cold(&dataset, |dataset| {
        block_on(dataset.query("SELECT image, image[8:72, :64, ::-1] AS crop ORDER BY n DESC"))
            .unwrap()
    });
    assert!(bytes < size / 2, "{bytes}");
    assert_eq!(view.schema().column("crop").unwrap().kind(), Kind::Image);

    let before = view.stats();
    let crop = block_on(async { view.locate("crop", &[2]).await?[0].read().await }).unwrap();
    assert!((size * 9 / 10..size * 3 / 2).contains(&(view.stats() - before).bytes_read));
    let whole = cenote_media::decode(Kind::Image, photo(57, 200, 200).as_media().unwrap()).unwrap();
    let pixels = (8..72).flat_map(|y| {
        (0..64).flat_map(move |x| [2, 1, 0].map(|channel| (y * 200 + x) * 3 + channel))
    });
    assert_eq!(
        crop,
        Tensor::from_vec([64, 64, 3], pixels.map(|at| whole.data()[at]).collect()).unwrap().into()
    );
}

#[test]
fn a_slice_of_a_large_array_reads_its_part() {
    let bytes = noise(1, 4 << 20);
    let array = Tensor::from_vec([1024, 4096], bytes.clone()).unwrap();
    let dataset = create(vec![Column::tensor("a", DType::U8)], [vec![array.into()]]);
    let (found, read) = cost(&dataset, "SELECT a[[501, 500], -1]");
    assert_eq!(found, format!("[{},{}]", bytes[502 * 4096 - 1], bytes[501 * 4096 - 1]));
    assert!(read < 1 << 19, "{read}");
}

#[test]
fn a_slice_of_a_tiled_array_reads_its_tiles() {
    const TILE: u64 = 256 << 10;
    let bytes = noise(2, 1 << 16).repeat(320).into_iter().enumerate();
    let bytes: Vec<u8> = bytes.map(|(at, byte)| byte ^ (at >> 16) as u8).collect();
    let array = Tensor::from_vec([5120, 4096], bytes.clone()).unwrap();
    let column = Column::tensor("a", DType::U8).with_compression(Compression::None);
    let dataset = create(vec![column], [vec![array.into()]]);
    for (subscript, rows, columns, tiles) in [
        ("510:514, 9:11", vec![510, 511, 512, 513], vec![9, 10], 2),
        ("::-2500, 9:11", vec![5119, 2619, 119], vec![9, 10], 3),
        ("7:9, [-1, 0, 2000, 1, 0]", vec![7, 8], vec![4095, 0, 2000, 1, 0], 3),
    ] {
        let (found, read) = cost(&dataset, &format!("SELECT FLATTEN(a[{subscript}])"));
        let places = rows.iter().flat_map(|y| columns.iter().map(move |x| y * 4096 + x));
        let wanted: Vec<String> = places.map(|at: usize| bytes[at].to_string()).collect();
        assert_eq!(found, format!("[{}]", wanted.join(",")), "{subscript}");
        assert_eq!(read / TILE, tiles, "{subscript}");
    }
}

#[test]
fn a_slice_of_a_recording_reads_its_samples_here_or_behind_a_link() {
    let bytes = noise(3, 4 << 20);
    let samples = Tensor::new(DType::I16, [1 << 20, 2], bytes.clone()).unwrap();
    let file = cenote_media::encode_wav(&samples, 16_000).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.wav");
    std::fs::write(&path, file.bytes()).unwrap();
    let link = block_on(link_to(path.to_str().unwrap())).unwrap();
    let rows = [vec![file.clone().into()], vec![link.into()]];
    let dataset = create(vec![Column::new("audio", Kind::Audio)], rows);

    let sample = |at: usize| i16::from_le_bytes([bytes[at * 4 + 2], bytes[at * 4 + 3]]);
    let wanted = format!("[{},{}]", sample(700_000), sample(700_001));
    let tql = "SELECT audio[700000:700002, 1] WHERE _id =";
    let (found, read) = cost(&dataset, &format!("{tql} 0"));
    assert_eq!(found, wanted);
    assert!(read < 600_000, "{read}");

    let session = &mut Session::new(&dataset);
    assert_eq!(text(session, "SELECT SHAPE(audio) WHERE _id = 1"), "[1048576,2]");
    assert!(text(session, &format!("{tql} 1")).contains("only into places that you allow"));
    dataset.snapshot().allow_links(folder.path().to_str().unwrap()).unwrap();
    assert_eq!(text(session, "SELECT COUNT(DISTINCT CONTENT_HASH(audio))"), "1");
    // Damage far from the slice goes unseen only if that part is not read.
    let mut damaged = file.bytes().to_vec();
    damaged[1 << 20] ^= 1;
    std::fs::write(&path, damaged).unwrap();
    assert_eq!(text(session, &format!("{tql} 1")), wanted);
    assert!(text(session, "SELECT AMAX(audio[:, 0]) WHERE _id = 1").contains("has changed"));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_slice_of_a_video_reads_its_frames() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mp4");
    let source = "-v error -f lavfi -i testsrc2=size=96x64:rate=30,noise=alls=60:allf=t";
    let coding = "-frames:v 300 -c:v libx264 -preset ultrafast -crf 12 -g 10 -pix_fmt yuv420p";
    let mut ffmpeg = Command::new("ffmpeg");
    assert!(
        ffmpeg
            .args(source.split(' ').chain(coding.split(' ')))
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let file = cenote_media::inspect(Kind::Video, std::fs::read(path).unwrap().into()).unwrap();
    let (whole, size) = (cenote_media::decode(Kind::Video, &file).unwrap(), file.bytes().len());
    let dataset = create(vec![Column::new("video", Kind::Video)], [vec![file.into()]]);
    for (subscript, frames) in [("142:145", [142, 143, 144]), ("::-140", [299, 159, 19])] {
        let tql = format!("SELECT video[{subscript}]");
        let (found, read) = cold(&dataset, |dataset| values(&mut Session::new(dataset), &tql));
        let wanted = frames
            .map(|at| whole.slice(std::slice::from_ref(&(at..at + 1))).unwrap().data().clone());
        assert!(found.unwrap()[0][0].as_tensor().unwrap().data() == &wanted.concat(), "{tql}");
        assert!(read < size as u64 / 4, "{tql}: {read} of {size} bytes");
    }
}

#[test]
fn a_plan_shows_what_is_read_and_in_which_order() {
    let tql = "EXPLAIN SELECT image[:8] WHERE MEAN(image) > 0 AND SHAPE(image)[0] > 9 AND n > 3 \
               ORDER BY -n LIMIT 5";
    let plan = text(&mut Session::new(&photos().0), tql);
    let top_down =
        ["region of image", "TopK(fetch=5)", "decoded of image", "shape of image", "filter=n"];
    let places =
        top_down.map(|words| plan.find(words).unwrap_or_else(|| panic!("{words}: {plan}")));
    assert!(places.is_sorted(), "{plan}");
}

#[test]
fn a_search_on_disk_finds_the_rows_that_a_plain_loop_does() {
    let folder = tempfile::tempdir().unwrap();
    let schema = Schema::new([Column::embedding("e", 256)]).unwrap();
    let dataset = block_on(Dataset::create(folder.path(), schema)).unwrap();
    let vector = |row: u64| noise(row, 256).into_iter().map(f32::from).collect::<Vec<_>>();
    let row = |at: u64| vec![Value::from((at != 2100).then(|| vector(at)))];
    append(&dataset, (0..2000).map(row));
    append(&dataset, (2000..3000).map(row));
    let session = &mut Session::new(&dataset);
    values(session, "DELETE FROM dataset WHERE _id % 500 = 7").unwrap();
    values(session, "UPDATE dataset SET e = e * 2 WHERE _id = 1200").unwrap();

    let query = vector(9999);
    let product = |at: u64| {
        let terms = vector(at).into_iter().zip(&query).map(|(a, b)| (a * b) as i64);
        terms.sum::<i64>() * if at == 1200 { 2 } else { 1 }
    };
    for step in [1, 3] {
        let mut rows: Vec<u64> =
            (0..3000).step_by(step).filter(|at| at % 500 != 7 && *at != 2100).collect();
        rows.sort_by_cached_key(|&at| -product(at));
        let wanted: Vec<String> = rows[..50].iter().map(u64::to_string).collect();
        let tql = format!(
            "SELECT _id WHERE _id % {step} = 0 ORDER BY DOT(e, {query:?}) DESC NULLS LAST LIMIT 50"
        );
        assert_eq!(text(session, &tql), wanted.join("; "));
    }
}

#[test]
fn rows_too_large_for_one_batch_are_read_in_several() {
    let row = |at: u8| vec![Value::from(Tensor::from_vec([3 << 20], vec![at; 3 << 20]).unwrap())];
    let dataset = create(vec![Column::tensor("a", DType::U8).with_shape([None])], (0..14).map(row));
    let batches = block_on(async {
        let Outcome::Rows(mut rows) =
            Session::new(&dataset).execute("SELECT RESHAPE(a, 3, -1)[2, 0]").await.unwrap()
        else {
            panic!()
        };
        let mut batches = Vec::new();
        while let Some(batch) = rows.next().await.unwrap() {
            batches.push(cenote_dataset::fetch(&batch[0]).await.unwrap());
        }
        batches
    });
    assert_eq!(batches.concat(), (0..14u8).map(Value::from).collect::<Vec<_>>());
    assert!(batches.iter().all(|batch| batch.len() * 3 <= 32));
}

#[test]
fn bounds_prune_and_other_columns_are_read_late() {
    let columns = vec![
        Column::scalar("day", DType::I32),
        Column::scalar("odd", DType::I32),
        Column::text("note"),
    ];
    let row = |at: i32| {
        let note: String =
            noise(at as u64, 2000).iter().map(|byte| char::from(b'!' + byte % 90)).collect();
        vec![Value::from(at / 500), (at * 31 % 2000).into(), note.into()]
    };
    let dataset = create(columns, (0..500).map(row));
    (1..4).for_each(|day| append(&dataset, (day * 500..day * 500 + 500).map(row)));
    let (_, all) = cost(&dataset, "SELECT SUM(LENGTH(note))");
    for (tql, wanted, share) in [
        ("SELECT COUNT(*)", "2000", 100),
        ("SELECT COUNT(*) WHERE day > 3 AND note <> ''", "0", 100),
        ("SELECT SUM(LENGTH(note)) WHERE day = 2", "1000000", 3),
        ("SELECT LENGTH(note) WHERE odd = 31", "2000", 10),
        ("SELECT COUNT(*) WHERE note <> '' AND odd = 31", "1", 10),
        ("SELECT LENGTH(note) WHERE _id = 1234", "2000", 10),
        ("SELECT LENGTH(note) LIMIT 1", "2000", 10),
    ] {
        let (found, bytes) = cost(&dataset, tql);
        assert_eq!(found, wanted, "{tql}");
        assert!(bytes < all / share, "{tql}: {bytes} of {all} bytes");
    }
    let (note, bytes) = cost(&dataset, "SELECT note ORDER BY odd DESC LIMIT 1");
    assert!(note.len() == 2000 && bytes < all / 10, "{bytes} of {all} bytes");
    let session = &mut Session::new(&dataset);
    for filter in ["day > 3", "_id >= 2000", "day IS NULL", "day IN (-1, 9)"] {
        let plan = text(session, &format!("EXPLAIN SELECT odd WHERE {filter}"));
        assert!(plan.contains("rows=0 of 2000"), "{plan}");
    }
    assert!(!text(session, "EXPLAIN SELECT COUNT(*)").contains("ScanExec"));
    // Bounds must follow a patch.
    values(session, "UPDATE dataset SET day = NULLIF(_id, 6) + 4 WHERE _id IN (5, 6)").unwrap();
    assert_eq!(text(session, "SELECT _id WHERE day > 3 OR day IS NULL"), "5; 6");
}
