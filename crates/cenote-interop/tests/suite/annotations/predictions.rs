//! Scores, track ids and confidences after a shape, and other spellings of shapes.

use serde_json::json;

use super::coco;
use crate::scratch::*;

fn yolo(yaml: &str, labels: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.images(&["images/a.png"]).write("labels/a.txt", labels);
    scratch.write("data.yaml", format!("names: [bolt]\n{yaml}"));
    scratch
}

#[test]
fn scores_and_track_ids_follow_any_shape() {
    for (yaml, shape, columns) in [
        ("", "0 .5 .5 .5 .5", vec![]),
        ("", "0 .25 .25 .75 .25 .75 .75 .25 .75", vec!["masks", "polygons"]),
        ("kpt_shape: [2, 3]", "0 .5 .5 .5 .5 .4 .4 2 0 0 0", vec!["keypoints"]),
    ] {
        for (endings, setting, scores, ids) in [
            (["0.9", "1"], "", Some([0.9, 1.0]), None),
            (["17", "1"], "", None, Some([17, 1])),
            (["", "3.0"], "", None, Some([-1, 3])),
            (["0.9 1", "0.5 17"], "", Some([0.9, 0.5]), Some([1, 17])),
            (["0.9", "0.5 2"], "", Some([0.9, 0.5]), Some([-1, 2])),
            (["1", "1"], "extra_columns: [track_id]", None, Some([1, 1])),
            (["87", "93"], "extra_columns: score", Some([87.0, 93.0]), None),
            (
                ["0.9 1", "0.5 1"],
                "extra_columns: [score, track_id]",
                Some([0.9, 0.5]),
                Some([1, 1]),
            ),
        ] {
            let labels = endings.map(|ending| format!("{shape} {ending}\n")).concat();
            let scratch = yolo(&format!("{yaml}\n{setting}"), &labels);
            let (dataset, _) = imported(&scratch.path(""), options());
            let mut names = [&["image", "path", "boxes", "labels"], &columns[..]].concat();
            if let Some(scores) = scores {
                names.push("scores");
                assert_eq!(json(&dataset, "scores")[0][0].as_f64(), Some(scores[0]), "{labels}");
                assert_eq!(json(&dataset, "scores")[0][1].as_f64(), Some(scores[1]), "{labels}");
            }
            if let Some(ids) = ids {
                names.push("track_ids");
                assert_eq!(json(&dataset, "track_ids"), json!([ids]), "{labels}");
            }
            assert_eq!(column_names(&dataset), names, "{labels}");
            assert_eq!(json(&dataset, "boxes"), json!([vec![[0.5; 4]; 2]]), "{labels}");
        }
    }
}

#[test]
fn a_line_with_two_readings_is_named() {
    let pose = format!("0 .5 .5 .4 .4{}", " .45 .55 .98".repeat(17));
    for (labels, words) in [
        (
            "0 .5 .5 .4 .4 0.91 1",
            &["labels/a.txt: line 1", "extra_columns: [] or [score, track_id]"][..],
        ),
        ("0 .5 .5 .4 .4 1", &["line 1", "[score] or [track_id]"]),
        ("0 .5 .5 .4 .4 0.9\n0 .5 .5 .4 .4 17", &["line 2", "[score] or [track_id]"]),
        ("0 .1 .1 .5 .1 .5 .5\n0 .1 .1 .5 .1 .5 .5 .1", &["line 2", "half of a point"]),
        ("0 .1 .1 .5 .1 .5 .5\n0 .5 .5 .4 .4 0.91 7", &["line 2", "a polygon's point"]),
        (&pose, &["kpt_shape"]),
        ("0 .5 .5 .4 .4 .4 .4 2 .6 .4 1", &["line 1", "kpt_shape"]),
        ("0 20 10 8 6", &["line 1", "look like pixels"]),
    ] {
        assert_refused(&unborn(), &yolo("", labels).path(""), options(), words);
    }
    for (yaml, labels) in [
        ("extra_columns: []", "0 .5 .5 .4 .4 0.91 1"),
        ("", "0 .5 .5 .4 .4 0.91 1\n0 .1 .1 .5 .1 .5 .5"),
        ("", "0 .1 .1 .9 .1 .5 1"),
    ] {
        let (dataset, _) = imported(&yolo(yaml, labels).path(""), options());
        assert_eq!(json(&dataset, "polygons")[0][0][2][1], 20, "{labels}");
    }
}

#[test]
fn confidences_of_keypoints_are_kept_beside_them() {
    let from_yolo = yolo("kpt_shape: [3, 3]", "0 .5 .5 .5 .5 .25 .5 1 .5 .25 0.41 0 0 0.02 0.8");
    let object = json!({"bbox": [10, 5, 20, 10], "score": 0.8,
                        "keypoints": [10, 10, 1, 20, 5, 0.41, 0, 0, 0.02]});
    let from_coco = Scratch::new();
    from_coco.images(&["a.png"]).write("all.json", coco(&["a.png"], &object));
    for scratch in [from_yolo, from_coco] {
        let (dataset, _) = imported(&scratch.path(""), options());
        assert_eq!(json(&dataset, "keypoints"), json!([[[[10, 10, 2], [20, 5, 1], [0, 0, 0]]]]));
        assert_eq!(json(&dataset, "keypoint_scores"), json!([[[1, 0.41, 0.02]]]));
        assert_eq!(json(&dataset, "scores"), json!([[0.8]]));
    }
}

#[test]
fn a_polygon_may_be_written_as_pairs() {
    let pairs = json!([[2, 3], [12, 3], [12, 11], [2, 11]]);
    for segmentation in [json!([pairs]), json!([[], [2, 3, 12, 3, 12, 11, 2, 11]]), pairs.clone()] {
        let scratch = Scratch::new();
        let document = coco(&["a.png"], &json!({"segmentation": segmentation}));
        let (dataset, _) =
            imported(&scratch.images(&["a.png"]).write("all.json", document).path(""), options());
        assert_eq!(json(&dataset, "polygons"), json!([[[pairs]]]));
        let masks = values(&dataset, "masks");
        assert_eq!(masks[0].as_tensor().unwrap().data().iter().sum::<u8>(), 80);
    }
}
