//! COCO, in and out.

use cenote_format::{Tensor, Value};
use cenote_interop::{Format, OnError};
use cenote_store::block_on;
use cenote_version::Dataset;
use serde_json::{Value as Json, json};

use crate::scratch::*;

fn image(id: impl Into<Json>, name: &str) -> Json {
    json!({"id": id.into(), "file_name": name, "height": 20, "width": 40})
}

fn sample() -> Json {
    json!({
        "annotations": [
            {"id": 7, "image_id": 1, "category_id": 74_673_216, "bbox": [1, 2, 4, 3], "iscrowd": 0,
             "area": 12, "segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]], "occluded": true},
            {"id": 9, "image_id": 1, "category_id": 3, "bbox": [0, 1, 1, 2.5], "iscrowd": 1,
             "area": 2, "segmentation": {"size": [20, 40], "counts": [1, 2, 797]}},
            {"id": 8, "image_id": 5, "category_id": 3, "bbox": [39, 0, 2, 2], "iscrowd": 0,
             "area": 3, "segmentation": {"size": [20, 40], "counts": "33jh0"}},
        ],
        "images": [image(5, "b.png"), image(1, "a.png"), image(2, "c.png")],
        "categories": [{"id": 74_673_216, "name": "big"}, {"id": 3, "name": "small", "supercategory": "all"}],
    })
}

fn folder(document: &Json) -> Scratch {
    let scratch = Scratch::new();
    scratch.images(&["a.png", "b.png", "c.png"]).write("notes.json", document.to_string());
    scratch
}

/// For each row and each mask, the places of the pixels that are on, counted row by row.
fn pixels(dataset: &Dataset) -> Vec<Vec<Vec<usize>>> {
    let on = |mask: &[u8]| (0..mask.len()).filter(|&at| mask[at] == 1).collect();
    let masks =
        |masks: &Tensor| masks.data().chunks(masks.shape()[1] * masks.shape()[2]).map(on).collect();
    values(dataset, "masks").iter().map(|value| masks(value.as_tensor().unwrap())).collect()
}

#[test]
fn ids_become_dense_classes_and_are_kept() {
    let (dataset, report) = imported(&folder(&sample()).path(""), options());
    assert_eq!(json(&dataset, "path"), json!(["a.png", "b.png", "c.png"]));
    assert_eq!(values(&dataset, "labels"), [vec![1, 0], vec![0], vec![]].map(Value::from));
    assert_eq!(
        json(&dataset, "boxes"),
        json!([[[1, 2, 4, 3], [0, 1, 1, 2.5]], [[39, 0, 2, 2]], []])
    );
    assert_eq!(values(&dataset, "boxes")[2].as_tensor().unwrap().shape(), [0, 4]);
    assert_eq!(json(&dataset, "iscrowd"), json!([[0, 1], [0], []]));
    assert_eq!(json(&dataset, "image_id"), json!([1, 5, 2]));
    assert_eq!(json(&dataset, "annotation_ids"), json!([[7, 9], [8], []]));
    assert_eq!(json(&dataset, "attributes")[0], r#"[{"occluded":true},{}]"#);
    let square = vec![81, 82, 83, 84, 121, 122, 123, 124, 161, 162, 163, 164];
    assert_eq!(pixels(&dataset), [vec![square, vec![40, 80]], vec![vec![120, 160, 200]], vec![]]);
    assert_eq!(json!(report.classes), json!([["small", 2], ["big", 1]]));
    assert_warns(&report.warnings, "outside its image was kept as it is (b.png)");

    let out = assert_comes_back(&dataset, Format::Coco);
    let written: Json = serde_json::from_str(&out.text("out/annotations/instances.json")).unwrap();
    assert_eq!(written["annotations"][0]["category_id"], 74_673_216);
    assert_eq!(written["categories"][0], json!({"id": 3, "supercategory": "all", "name": "small"}));
}

#[test]
fn a_file_as_people_save_it_gives_the_same_rows() {
    let (clean, _) = {
        let scratch = folder(&sample());
        (imported(&scratch.path(""), options()).0, scratch)
    };
    let pretty = serde_json::to_string_pretty(&sample()).unwrap().replace('\n', "\r\n");
    let wide: Vec<u8> =
        format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let loose = pretty
        .replace("\"image_id\": 1", "\"image_id\": \"1\"")
        .replace("\"iscrowd\": 1", "\"iscrowd\": true");
    let loose = loose
        .replace("          5,", "\"5\",")
        .replace("\"height\": 20", "\"height\": \"20\"")
        .replace("\"a.png", "\".\\\\a.png");
    for bytes in [format!("\u{feff}{pretty}").into_bytes(), wide, loose.into_bytes()] {
        let (dataset, _) =
            imported(&folder(&sample()).write("notes.json", bytes).path(""), options());
        for name in column_names(&clean).iter().filter(|name| *name != "image") {
            assert_eq!(values(&dataset, name), values(&clean, name), "{name}");
        }
    }
}

#[test]
fn string_ids_are_kept_and_a_missing_box_comes_from_the_shape() {
    let document = json!({
        "images": [image("007", "a.png")],
        "categories": [{"id": "cat", "name": "cat"}],
        "annotations": [{"id": "x-1", "image_id": "007", "category_id": "cat", "area": 8,
                         "segmentation": [1, 1, 5, 1, 5, 3]}],
    });
    let (dataset, report) = imported(&folder(&document).path(""), options());
    assert_eq!(
        (json(&dataset, "image_id"), json(&dataset, "annotation_ids")),
        (json!(["007"]), json!([["x-1"]]))
    );
    assert_eq!(json(&dataset, "boxes"), json!([[[1, 1, 4, 2]]]));
    assert_warns(&report.warnings, "do not list was ignored (b.png, and 1 more)");
    assert_comes_back(&dataset, Format::Coco);
}

#[test]
fn each_file_finds_its_own_split_though_names_repeat() {
    let scratch = Scratch::new();
    for (split, class) in [("train", "b"), ("val", "a"), ("test", "c")] {
        let document = json!({
            "images": [image(1, if split == "test" { "absent.png" } else { "1.png" })],
            "categories": [{"id": 1, "name": class}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}],
        });
        scratch.write(&format!("annotations/instances_{split}2017.json"), document.to_string());
    }
    scratch.images(&["images/train2017/1.png", "images/val2017/1.png"]);
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "path"), json!(["images/train2017/1.png", "images/val2017/1.png"]));
    assert_eq!(
        (json(&dataset, "split"), json(&dataset, "labels")),
        (json!(["train", "val"]), json!([["b"], ["a"]]))
    );
    assert_warns(&report.warnings, "\"absent.png\", are not in the source");

    let file = scratch.path("annotations/instances_val2017.json");
    assert_eq!(json(&imported(&file, options()).0, "path"), json!(["images/val2017/1.png"]));
    let (dataset, _) = imported(&scratch.path("images/val2017"), options().annotations(&file));
    assert_eq!(json(&dataset, "path"), json!(["1.png"]));
    scratch.write("other.json", scratch.text("annotations/instances_val2017.json"));
    let options = options().annotations(scratch.path("other.json"));
    let words = ["train2017/1.png or val2017/1.png", "--include"];
    assert_refused(&unborn(), &scratch.path("images"), options.clone(), &words);
    let (dataset, _) = imported(&scratch.path("images"), options.include("val2017"));
    assert_eq!(json(&dataset, "path"), json!(["val2017/1.png"]));
}

#[test]
fn each_fault_is_named_and_costs_only_its_row() {
    for (pointer, value, cause, rows) in [
        ("/annotations/0/category_id", json!(4), "annotation id 7: no category has the id 4", 2),
        ("/annotations/0/bbox", json!([1, 2, 3]), "bbox has 3 numbers", 2),
        ("/annotations/0/bbox", json!("wide"), "bbox is \"wide\"", 2),
        ("/annotations/0/image_id", json!(99), "image_id 99", 3),
        ("/annotations/0", json!(5), "annotation 1: it is not an object", 3),
        ("/annotations/0/segmentation", json!([[1, 2, 3]]), "odd count", 2),
        ("/annotations/0/segmentation", json!([[1, 2, 5, 2, 5, 5], [1, 2]]), "no polygon", 2),
        ("/annotations/0/segmentation", json!([[1, 2, 4, 3]]), "no polygon", 2),
        ("/annotations/0/segmentation", json!([[1, 2], [4, 3]]), "no polygon", 2),
        ("/annotations/0/segmentation", json!([[0, 0, 1e30, 0, 5, 5]]), "far outside", 2),
        ("/annotations/1/segmentation/counts", json!([1, 900]), "cover 901 pixels", 2),
        ("/annotations/1/segmentation/size", json!([40, 20]), "its mask is 40×20", 2),
        ("/annotations/2/segmentation/counts", json!("3 o"), "damaged", 2),
        ("/images/0/height", json!(4_000_000_000u64), "CENOTE_MAX_DECODED_BYTES", 2),
        ("/images/2/id", json!(5), "the id 5 of another image", 1),
        ("/images/2/file_name", json!("lost.png"), "lost.png: No such file", 2),
    ] {
        let mut document = sample();
        *document.pointer_mut(pointer).unwrap() = value;
        let scratch = folder(&document);
        assert_refused(&unborn(), &scratch.path(""), options(), &[cause]);
        let (_, report) = imported(&scratch.path(""), options().on_error(OnError::Skip));
        assert_eq!(report.rows_added, rows, "{cause}");
    }
    let (text, scratch) = (sample().to_string(), folder(&sample()));
    let deep = format!("{{\"images\":[],\"info\":{}", "[".repeat(100_000));
    for (text, cause) in
        [(&text[..text.len() - 9], "line 1 column"), (&deep, "recursion limit"), ("[]", "images")]
    {
        let file = scratch.write("notes.json", text).path("notes.json");
        assert_refused(&unborn(), &file, options().format(Format::Coco), &["notes.json", cause]);
    }
}

#[test]
fn a_damaged_file_is_not_passed_over() {
    let commented = format!("// edited\n{}", sample());
    for (name, text) in [("notes.json", commented.as_str()), ("instances_val.json", "")] {
        let scratch = folder(&sample());
        assert_refused(
            &unborn(),
            &scratch.write(name, text).path(""),
            options(),
            &[name, "line 1"],
        );
    }
}

#[test]
fn damage_never_panics() {
    assert_survives_damage(&folder(&sample()), "notes.json", Format::Coco);
}

#[test]
fn a_path_outside_the_source_is_read_only_if_allowed() {
    let scratch = Scratch::new();
    scratch.images(&["in/a.png", "private/x.png", "private-not/y.png"]);
    let source = scratch.path("in");
    let name = |name: &str| {
        scratch.write("in/notes.json", json!({"images": [image(1, name)]}).to_string());
    };
    let allowing = || options().allow(scratch.path("private"));
    for path in ["../private/x.png", &scratch.path("private/x.png")] {
        name(path);
        assert_refused(&unborn(), &source, options(), &["outside", "--allow"]);
        assert_eq!(imported(&source, allowing()).1.rows_added, 1);
    }
    for path in [
        "../private-not/y.png",
        &scratch.path("private/../private-not/y.png"),
        "memory://coco-other/x.png",
    ] {
        name(path);
        assert_refused(&unborn(), &source, allowing(), &["outside"]);
    }
    name(r"C:\Users\me\a.png");
    let (dataset, report) = imported(&source, options());
    assert_eq!(json(&dataset, "path"), json!(["a.png"]));
    assert_warns(&report.warnings, "the image of that name in it was taken");
}

#[test]
fn an_export_follows_edits_and_keeps_ids_distinct() {
    let scratch = folder(&sample());
    let (dataset, _) = imported(&scratch.path(""), options());
    add(&dataset, &scratch.path(""), options());
    let first = block_on(dataset.snapshot().row_ids()).unwrap().iter().next().unwrap();
    let edit = |column: &str, value: Value| {
        block_on(async {
            let mut edit = dataset.transaction("edit").await?;
            edit.update(first, [(column, value)]).await?;
            edit.commit().await
        })
        .unwrap();
    };
    edit("masks", Tensor::from_vec([2, 20, 40], vec![true; 1600]).unwrap().into());
    let out = Scratch::new();
    assert_warns(
        &exported(&dataset, &out.path("a"), Format::Coco).warnings,
        "two images have one id",
    );
    let (again, _) = imported(&out.path("a"), options());
    assert_eq!(json(&again, "path")[1], "a.png");
    assert_eq!(
        (again.snapshot().len(), pixels(&again)[1][0].len(), pixels(&again)[0][0].len()),
        (6, 800, 12)
    );

    edit("labels", vec![0].into());
    let options = cenote_interop::ExportOptions::new(Format::Coco);
    let error = block_on(cenote_interop::export(&dataset, &out.path("b"), options)).unwrap_err();
    assert!(error.to_string().contains("row 0: it has 2 boxes but 1 labels"), "{error}");
}

/// Prints, for each image by name, what pycocotools reads from the files of one folder.
const READ: &str = "
import glob, json, os, sys, zlib
from pycocotools.coco import COCO
rows = {}
for path in sorted(glob.glob(sys.argv[1] + '/annotations/*.json'), key=lambda p: 'instances' not in p):
    coco = COCO()
    coco.dataset = json.load(open(path))
    if 'captions' in path and sys.argv[1].endswith('coco'):
        del coco.dataset['categories']  # an empty list, which pycocotools cannot index
    coco.createIndex()
    for image in coco.imgs.values():
        row = rows.setdefault(os.path.basename(image['file_name']), {'objects': {}, 'captions': []})
        for a in coco.imgToAnns[image['id']]:
            if 'caption' in a:
                row['captions'].append(a['caption'])
                continue
            mask = zlib.crc32(coco.annToMask(a).tobytes(order='C'))
            name = coco.cats[a['category_id']]['name']
            own = row['objects'].setdefault(str(a['id']), [name, [float(x) for x in a['bbox']], a['iscrowd'], mask, []])
            own[4] = [float(x) for x in a['keypoints']] if any(a.get('keypoints', [])) else own[4]
print(json.dumps(rows))";

fn assert_is_what_pycocotools_reads(dataset: &Dataset, folder: &str) {
    let theirs = python(READ, &[folder]);
    let has = |name| dataset.snapshot().schema().get(name).is_some();
    let column = |name| if has(name) { json(dataset, name) } else { Json::Null };
    let [paths, ids, labels, boxes, crowds, keypoints, captions] =
        ["path", "annotation_ids", "labels", "boxes", "iscrowd", "keypoints", "captions"]
            .map(column);
    let floats = |list: &Json| -> Vec<f64> {
        let text = list.to_string().replace(['[', ']'], "");
        text.split(',').filter_map(|number| number.parse().ok()).collect()
    };
    assert_eq!(theirs.as_object().unwrap().len() as u64, dataset.snapshot().len());
    for (row, masks) in values(dataset, "masks").iter().enumerate() {
        let masks = masks.as_tensor().unwrap();
        let mut objects = serde_json::Map::new();
        for (at, mask) in masks.data().chunks(masks.shape()[1] * masks.shape()[2]).enumerate() {
            let mut crc = flate2::Crc::new();
            crc.update(mask);
            let points =
                Some(floats(&keypoints[row][at])).filter(|own| own.iter().any(|x| *x != 0.0));
            let object = json!([
                labels[row][at],
                floats(&boxes[row][at]),
                crowds[row][at],
                crc.sum(),
                points.unwrap_or_default()
            ]);
            objects.insert(ids[row][at].to_string(), object);
        }
        let name = paths[row].as_str().unwrap().rsplit('/').next().unwrap();
        let captions = captions[row].as_array().cloned().unwrap_or_default();
        assert_eq!(json!({"objects": objects, "captions": captions}), theirs[name], "{name}");
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn real_annotations_and_their_export_are_what_pycocotools_reads() {
    let (dataset, report) = imported(&real("coco"), options());
    assert_eq!(json!(report.splits), json!([["train", 13], ["val", 20]]));
    assert_is_what_pycocotools_reads(&dataset, &real("coco"));
    let out = assert_comes_back(&dataset, Format::Coco);
    assert_is_what_pycocotools_reads(&dataset, &out.path("out"));
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn random_polygons_and_runs_give_the_masks_of_pycocotools() {
    const WRITE: &str = "
import json, os, random, sys, numpy
from pycocotools import mask
random.seed(1)
def shape(at):
    if at % 10 == 0:
        pixels = numpy.random.default_rng(at).random((20, 40)) < random.random()
        runs = mask.encode(numpy.asfortranarray(pixels.astype('uint8')))
        return {'size': runs['size'], 'counts': runs['counts'].decode()}
    digits = random.choice([0, 1, 2, 9])
    point = lambda: [round(random.uniform(-15, 55), digits), round(random.uniform(-15, 35), digits)]
    def part():
        points = [point() for _ in range(random.randint(3, 9))]
        return sum(points + random.choice([[], points[-1:], points[:1]]), [])
    return [part() for _ in range(random.randint(1, 3))]
annotations = [{'id': at, 'image_id': 1, 'category_id': 1, 'bbox': [0, 0, 1, 1], 'iscrowd': 0,
                'segmentation': shape(at)} for at in range(3000)]
os.mkdir(sys.argv[1] + '/annotations')
json.dump({'images': [{'id': 1, 'file_name': 'a.png', 'height': 20, 'width': 40}], 'annotations': annotations,
           'categories': [{'id': 1, 'name': 'a'}]}, open(sys.argv[1] + '/annotations/instances.json', 'w'))
print(0)";
    let scratch = Scratch::new();
    python(WRITE, &[&scratch.images(&["in/a.png"]).path("in")]);
    let (dataset, _) = imported(&scratch.path("in"), options());
    assert_is_what_pycocotools_reads(&dataset, &scratch.path("in"));
    exported(&dataset, &scratch.path("out"), Format::Coco);
    assert_is_what_pycocotools_reads(&dataset, &scratch.path("out"));
}
