//! COCO, YOLO and Pascal VOC as labelling tools and models write them, and as trainers read them.

mod matching;
mod predictions;
mod splits;
mod trainers;
mod turned;

use serde_json::{Value as Json, json};

/// A COCO file of these images, of 20 × 40, each with this one object.
fn coco(names: &[&str], object: &Json) -> String {
    let image = |(id, name)| json!({"id": id, "file_name": name, "height": 20, "width": 40});
    let annotation = |id: usize| {
        let mut annotation = object.clone();
        annotation["id"] = id.into();
        annotation["image_id"] = id.into();
        annotation["category_id"] = 1.into();
        annotation
    };
    json!({
        "images": names.iter().enumerate().map(image).collect::<Json>(),
        "annotations": (0..names.len()).map(annotation).collect::<Json>(),
        "categories": [{"id": 1, "name": "bolt"}],
    })
    .to_string()
}
