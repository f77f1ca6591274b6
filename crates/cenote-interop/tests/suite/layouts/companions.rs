//! Files that share a stem are one row.

use cenote_format::{Kind, Tensor};
use cenote_interop::{Format, OnError};
use cenote_media::npy;
use serde_json::json;

use super::{cells, folder, mask, read, refuse};
use crate::scratch::*;

fn kind(dataset: &cenote_version::Dataset, column: &str) -> Kind {
    dataset.snapshot().schema().column(column).unwrap().kind()
}

#[test]
fn masks_join_their_images() {
    for (images, masks) in [
        ("images/1.jpg images/2.jpg", "masks/1.png masks/2.png"),
        ("train/images/1.jpg val/images/1.jpg", "train/masks/1.png val/masks/1.png"),
        (
            "images/training/1.jpg images/validation/1.jpg",
            "annotations/training/1.png annotations/validation/1.png",
        ),
        ("train/a_01.jpg train/a_02.jpg", "train_masks/a_01_mask.png train_masks/a_02_mask.png"),
        (
            "images/Pug_1.jpg images/Pug_2.jpg",
            "annotations/trimaps/Pug_1.png annotations/trimaps/Pug_2.png",
        ),
        ("original/1.png original/2.png", "mask/1.png mask/2.png"),
        ("train/a.png val/b.png", "trainannot/a.png valannot/b.png"),
        ("img_dir/train/1.jpg img_dir/val/1.jpg", "ann_dir/train/1.png ann_dir/val/1.png"),
        ("a.jpg b.jpg", "a_mask.png b_mask.png"),
        ("a.jpg b.jpg", "a.png b.png"),
        ("a.jpg b.jpg", "a_m.png b_m.png"),
        ("1_sat.jpg 2_sat.jpg", "1_mask.png 2_mask.png"),
        ("img/image_1.png img/image_2.png", "gt/mask_1.png gt/mask_2.png"),
        ("case1/image.png case2/image.png", "case1/mask.png case2/mask.png"),
        (
            "X_Training_Input/I_1.jpg X_Training_Input/I_2.jpg",
            "X_Training_GroundTruth/I_1_segmentation.png X_Training_GroundTruth/I_2_segmentation.png",
        ),
    ] {
        let scratch = folder(&format!("{images} {masks}"));
        let (dataset, report) = imported(&scratch.path(""), options());
        let cells = cells(&scratch, &dataset);
        let [images, masks] =
            [images, masks].map(|paths| json!(paths.split(' ').collect::<Vec<_>>()));
        assert_eq!(
            (&cells["image"], &cells["mask"], &cells["label"]),
            (&images, &masks, &json!(null))
        );
        assert_eq!(
            (kind(&dataset, "mask"), report.warnings, report.ignored),
            (Kind::Mask, vec![], 0)
        );
    }
}

#[test]
fn each_sort_of_companion_is_a_column() {
    let scratch = folder(
        "leftImg8bit/test/bonn/bonn_01_leftImg8bit.png leftImg8bit/train/ulm/ulm_01_leftImg8bit.png
         gtFine/train/ulm/ulm_01_gtFine_labelIds.png gtFine/train/ulm/ulm_01_gtFine_instanceIds.png",
    );
    let stem = "gtFine/train/ulm/ulm_01_gtFine";
    scratch.images(&[&format!("{stem}_color.png")]).write(&format!("{stem}_polygons.json"), "{}");
    let (dataset, _) = imported(&scratch.path(""), options());
    assert_eq!(
        column_names(&dataset),
        ["image", "color", "instanceIds", "mask", "polygons", "path", "split"]
    );
    assert_eq!(cells(&scratch, &dataset)["mask"], json!([null, format!("{stem}_labelIds.png")]));
    assert_eq!((kind(&dataset, "color"), kind(&dataset, "polygons")), (Kind::Image, Kind::Json));

    let scratch = folder("depth/1.png rgb/1.jpg thermal/1.jpg");
    let expected =
        json!({"image": ["rgb/1.jpg"], "thermal": ["thermal/1.jpg"], "depth": ["depth/1.png"]});
    assert_eq!(read(&scratch, options()), expected);
}

#[test]
fn a_mask_with_no_image_is_an_error_and_an_image_with_no_mask_is_not() {
    let scratch = folder("images/1.jpg images/2.jpg masks/1.png masks/3.png");
    refuse(&scratch, &["masks/3.png", "no row", "--on-error skip"]);
    assert_eq!(
        read(&scratch, options().on_error(OnError::Skip))["mask"],
        json!(["masks/1.png", null])
    );
    assert_eq!(read(&scratch, options().folders("label"))["label"][3], "masks");

    let scratch = folder("train/images/1.jpg train/masks/1.png val/images/1.jpg val/masks/1.png");
    assert_eq!(read(&scratch, options().include("val"))["mask"], json!(["val/masks/1.png"]));
    assert_eq!(
        read(&scratch, options().exclude("val/images"))["mask"],
        json!(["train/masks/1.png"])
    );
    let apart = options().annotations(scratch.path("val/masks"));
    let (dataset, _) = imported(&scratch.path("val/images"), apart);
    assert_eq!(cells(&scratch, &dataset)["mask"], json!(["val/masks/1.png"]));
    for (source, annotations) in [("val", "val/masks"), ("val/images", "val")] {
        let apart = options().annotations(scratch.path(annotations));
        let (dataset, _) = imported(&scratch.path(source), apart);
        assert_eq!(cells(&scratch, &dataset)["mask"], json!(["val/masks/1.png"]));
    }
}

#[test]
fn patterns_settle_what_names_do_not() {
    let scratch = folder("images/a1.jpg images/a2.jpg masks/b1.png masks/b2.png");
    refuse(&scratch, &["masks/b1.png", "images/a1.jpg", "--column", "--folders"]);
    let given = options().column("image", "images/a*.jpg").column("mask", "masks/b*.png");
    assert_eq!(read(&scratch, given)["mask"], json!(["masks/b1.png", "masks/b2.png"]));
    assert_refused(
        &unborn(),
        &scratch.path(""),
        options().column("x", "*.gif"),
        &["--column x=*.gif"],
    );

    let scratch = folder("A/1.jpg B/1.jpg label/1.png");
    refuse(&scratch, &["A/1.jpg or to B/1.jpg", "--column"]);
    let expected = json!({"before": ["A/1.jpg"], "after": ["B/1.jpg"], "mask": ["label/1.png"]});
    assert_eq!(read(&scratch, options().column("before", "A").column("after", "B")), expected);

    refuse(&folder("x/1.jpg x/2.jpg y/1.png y/2.png"), &["--folders label", "--column y=**/y"]);
    refuse(&folder("face/1.jpg mask/1.jpg"), &["--folders", "--column mask=mask"]);

    let scratch = folder("1.jpg");
    refuse(scratch.images(&["1.png"]), &["1.png", "--format folder", "--column mask=*.png"]);
    assert_eq!(imported(&scratch.path(""), options().format(Format::Folder)).1.rows_added, 2);
    assert_eq!(read(&scratch, options().column("mask", "*.png"))["mask"], json!(["1.png"]));

    let scratch = folder("images/1.jpg annotations/trimaps/1.png");
    scratch.write("annotations/xmls/1.xml", "<annotation></annotation>");
    refuse(&scratch, &["--format folder", "--exclude annotations/trimaps"]);
}

#[test]
fn captions_and_json_are_columns() {
    let scratch = folder("cat/1.jpg cat/2.jpg dog/1.jpg");
    scratch.write("cat/1.txt", "\u{feff}A cat.\r\n").write("dog/1.jpg.txt", "Two dogs,\nasleep");
    scratch.write("cat/1.json", r#"{"seed": 7}"#).write("cat/notes.txt", "To do");
    let cells = read(&scratch, options());
    assert_eq!(cells["caption"], json!(["A cat.", null, "Two dogs,\nasleep"]));
    assert_eq!(cells["json"], json!([r#"{"seed": 7}"#, null, null]));
    assert_eq!(cells["label"], json!(["cat", "cat", "dog"]));
    assert_comes_back(&imported(&scratch.path(""), options().exclude("*.json")).0, Format::Folder);
    refuse(scratch.write("cat/9.txt", "A lost cat"), &["cat/9.txt", "no row"]);

    let scratch = folder("Images/a1.jpg Images/b2.jpg");
    scratch
        .write("captions.txt", "image,caption\na1.jpg,\"One, two\"\na1.jpg,Three\nb2.jpg,Four\n");
    assert_eq!(read(&scratch, options())["caption"], json!(["One, two", "Three", "Four"]));
}

#[test]
fn labelme_gives_boxes_labels_and_polygons() {
    let scratch = folder("1.jpg 2.jpg 3.jpg");
    let shape = |label, sort, points| json!({"label": label, "shape_type": sort, "points": points, "flags": {}});
    let document = |shapes| json!({"shapes": shapes, "imagePath": "1.jpg"}).to_string();
    let rectangle = shape("nut", "rectangle", json!([[9, 8], [1, 2]]));
    scratch.write("1.json", document(json!([rectangle]))).write("2.json", document(json!([])));
    let expected = json!({
        "image": ["1.jpg", "2.jpg", "3.jpg"], "boxes": [[[1, 2, 9, 8]], [], null], "labels": [["nut"], [], null],
    });
    assert_eq!(read(&scratch, options()), expected);

    let mut patch = shape("nut", "mask", json!([[38, 17], [77, 36]]));
    patch["mask"] = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, mask(1)).into();
    let shapes = json!([
        shape("bolt", "polygon", json!([[2, 3], [12, 3], [12, 11], [2, 11]])),
        shape("bolt", "circle", json!([[10, 10], [13, 14]])),
        shape("tip", "point", json!([[4, 5]])),
        patch,
    ]);
    let (dataset, _) = imported(&scratch.write("2.json", document(shapes)).path(""), options());
    assert_eq!(classes(&dataset, "labels"), ["bolt", "nut", "tip"]);
    let boxes = json!([[2, 3, 12, 11], [5, 5, 15, 15], [4, 5, 4, 5], [38, 17, 77, 36]]);
    assert_eq!(json(&dataset, "boxes")[1], boxes);
    assert_eq!(json(&dataset, "polygons")[1][2], json!([[4, 5]]));
    let masks = values(&dataset, "masks").remove(1);
    let areas = masks.as_tensor().unwrap().data().chunks(800).map(|mask| mask.iter().sum::<u8>());
    let areas: Vec<_> = areas.collect();
    assert!(matches!(areas[..], [80, 76..=82, 0, 6]), "{areas:?}");

    let good = scratch.text("2.json");
    refuse(scratch.write("2.json", good.replace("circle", "oval")), &["2.json", "shape 2", "oval"]);
    scratch.write("2.json", good);
    assert_survives_damage(&scratch, "2.json", Format::Folder);
    refuse(
        scratch.write("2.json", r#"{"shapes": [{"label": "a"}]}"#),
        &["2.json", "points", "line 1"],
    );
}

#[test]
fn numpy_files_are_samples_or_columns_by_their_names() {
    let arrays = |paths: &str| {
        let scratch = Scratch::new();
        for (path, value) in paths.split(' ').zip(1u8..) {
            scratch.write(path, npy::encode(&Tensor::vector(vec![value; value.into()])).unwrap());
        }
        scratch
    };
    let expected = json!({"array": [[1], [2, 2], [3, 3, 3]], "label": ["ant", "ant", "bee"]});
    assert_eq!(read(&arrays("ant/1.npy ant/2.npy bee/1.npy"), options()), expected);
    assert_eq!(read(&arrays("ant/a.npy ant/b.npy bee/c.npy"), options()), expected);
    let expected = json!({"array": [[1]], "mask": [[2, 2]]});
    assert_eq!(read(&arrays("images/1.npy masks/1.npy"), options()), expected);
    let expected = json!({"x": [1, 2, 2], "split": ["test", "train", "train"]});
    assert_eq!(read(&arrays("test/x.npy train/x.npy"), options()), expected);
    refuse(&arrays("ant/x.npy bee/x.npy"), &["--format folder", "--format npy"]);

    let scratch = arrays("1.npy 2.npy");
    assert_eq!(read(scratch.images(&["1.jpg", "2.jpg"]), options())["array"], json!([[1], [2, 2]]));
    scratch.write("2.npy", npy::encode(&Tensor::vector(vec![0.5f32])).unwrap());
    refuse(&scratch, &["2.npy", "float32", "--type"]);
    assert_eq!(
        read(&scratch, options().column_type("array", "float32"))["array"],
        json!([[1], [0.5]])
    );
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn the_pairs_have_what_pillow_nibabel_and_numpy_wrote() {
    const SCRIPT: &str = r#"
import json, os, sys
import nibabel, numpy as np
from PIL import Image
os.chdir(sys.argv[1])
random, wrote = np.random.default_rng(0), {}
def new(path, shape):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    array = random.integers(0, 5, shape, np.uint8)
    wrote[path] = array.ravel().tolist()
    return array
Image.fromarray(new("flat/images/1.jpg", (4, 6, 3))).save("flat/images/1.jpg")
mask = Image.fromarray(new("flat/masks/1.png", (4, 6)))
mask.putpalette(list(range(255, 0, -1)))
mask.save("flat/masks/1.png")
for path in ["msd/imagesTr/la_3", "msd/imagesTs/la_4", "msd/labelsTr/la_3", "nn/imagesTr/c_1_0000", "nn/imagesTr/c_1_0001",
             "nn/labelsTr/c_1", "brats/B_1/B_1_flair", "brats/B_1/B_1_t1", "brats/B_1/B_1_seg"]:
    nibabel.save(nibabel.Nifti1Image(new(path, (2, 3, 4)), np.eye(4)), path + ".nii.gz")
json.dump({"training": [{"image": "./imagesTr/la_3.nii.gz"}], "test": ["./imagesTs/la_4.nii.gz"]}, open("msd/dataset.json", "w"))
for path in ["npz/ant/1", "npz/bee/1"]:
    np.savez_compressed(path, points=np.asfortranarray(new(path, (5, 3))), weight=np.zeros(2))
print(json.dumps(wrote))"#;
    let scratch = Scratch::new();
    let wrote = python(SCRIPT, &[&scratch.path("")]);
    for (source, column, path) in [
        ("flat", "mask", "flat/masks/1.png"),
        ("msd", "volume", "msd/imagesTr/la_3"),
        ("msd", "mask", "msd/labelsTr/la_3"),
        ("nn", "volume_0000", "nn/imagesTr/c_1_0000"),
        ("nn", "volume_0001", "nn/imagesTr/c_1_0001"),
        ("nn", "mask", "nn/labelsTr/c_1"),
        ("brats", "t1", "brats/B_1/B_1_t1"),
        ("brats", "mask", "brats/B_1/B_1_seg"),
        ("npz", "points", "npz/ant/1"),
    ] {
        let (dataset, _) = imported(&scratch.path(source), options());
        let value = values(&dataset, column).remove(0);
        let decoded = value
            .as_media()
            .map(|file| cenote_media::decode(kind(&dataset, column), file).unwrap());
        let tensor = decoded.as_ref().or(value.as_tensor()).unwrap();
        assert_eq!(json!(tensor.data()[..]), wrote[path], "{path}");
        assert_eq!(column_names(&dataset).contains(&"label".to_owned()), source == "npz");
    }
    assert_eq!(
        json(&imported(&scratch.path("msd"), options()).0, "split"),
        json!(["train", "test"])
    );
}
