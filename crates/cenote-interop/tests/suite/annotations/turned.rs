//! Shapes on images that have an EXIF orientation, against Pillow and pycocotools.

use cenote_format::{Kind, Tensor};
use cenote_interop::Format;
use serde_json::{Value as Json, json};

use crate::scratch::*;

/// Annotates an image of each orientation as it is stored, and prints what Pillow turns that into.
const WRITE: &str = "
import json, os, sys, numpy
from PIL import Image, ImageOps
from pycocotools import mask
os.chdir(sys.argv[1])
for folder in ['coco', 'labelme', 'voc/JPEGImages', 'voc/Annotations', 'voc/SegmentationClass']:
    os.makedirs(folder)
polygon = [3, 2, 14, 2, 14, 5, 8, 5, 8, 9, 3, 9]
pixels = mask.decode(mask.frPyObjects([polygon], 20, 40))[:, :, 0]
runs = mask.encode(numpy.asfortranarray(pixels))
runs['counts'] = runs['counts'].decode()
dot = numpy.zeros_like(pixels)
dot[3, 12] = 1
document = {'images': [], 'annotations': [], 'categories': [{'id': 1, 'name': 'a'}]}
rows = []
for turn in range(5, 9):
    exif = Image.Exif()
    exif[274] = turn
    def upright(array):
        image = Image.fromarray(array)
        image.getexif()[274] = turn
        return numpy.asarray(ImageOps.exif_transpose(image))
    for folder in ['coco', 'labelme', 'voc/JPEGImages']:
        Image.fromarray(pixels * 255).save(f'{folder}/{turn}.jpg', exif=exif)
    size = {'height': 20, 'width': 40} if turn < 8 else {}
    document['images'].append({'id': turn, 'file_name': f'{turn}.jpg'} | size)
    for at, shape in enumerate([[polygon], runs]):
        document['annotations'].append({'id': 2 * turn + at, 'image_id': turn, 'category_id': 1,
            'bbox': [3, 2, 11, 7], 'segmentation': shape, 'keypoints': [12.5, 3.5, 2, 0, 0, 0]})
    open(f'voc/Annotations/{turn}.xml', 'w').write(
        '<annotation><size><width>40</width><height>20</height></size><object><name>a</name><bndbox>'
        '<xmin>4</xmin><ymin>3</ymin><xmax>14</xmax><ymax>9</ymax></bndbox></object></annotation>')
    shape = {'label': 'a', 'shape_type': 'polygon', 'points': list(zip(polygon[::2], polygon[1::2]))}
    json.dump({'shapes': [shape], 'imageHeight': 20, 'imageWidth': 40}, open(f'labelme/{turn}.json', 'w'))
    painted = pixels if turn % 2 else pixels[:, :, None] * numpy.uint8([128, 0, 0])
    Image.fromarray(painted).save(f'voc/SegmentationClass/{turn}.png')
    (y,), (x,) = upright(dot).nonzero()
    rows.append({'mask': upright(pixels).tolist(), 'point': [x + 0.5, y + 0.5, 2],
                 'box': [int(n) for n in mask.toBbox(mask.encode(numpy.asfortranarray(upright(pixels))))]})
json.dump(document, open('coco/all.json', 'w'))
print(json.dumps(rows))";

/// Prints each image's boxes and masks in an export, as pycocotools reads them.
const READ: &str = "
import json, sys
from pycocotools.coco import COCO
coco = COCO(sys.argv[1] + '/annotations/instances.json')
shapes = lambda a: [[int(n) for n in a['bbox']], a['segmentation'] and coco.annToMask(a).tolist()]
print(json.dumps([[shapes(a) for a in coco.imgToAnns[image]] for image in coco.imgs]))";

fn rows_of(mask: &Tensor) -> Json {
    json!(mask.data().chunks(mask.shape()[1]).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn shapes_drawn_on_the_stored_image_are_turned_with_it() {
    let scratch = Scratch::new();
    let expected = python(WRITE, &[&scratch.path("")]);
    let [(coco, from_coco), (voc, from_voc), (_, from_labelme)] =
        ["coco", "voc", "labelme"].map(|name| {
            let (dataset, report) = imported(&scratch.path(name), options());
            assert_eq!(report.warnings, [""; 0]);
            let out = scratch.path(&format!("{name}-out"));
            exported(&dataset, &out, Format::Coco);
            (dataset, python(READ, &[&out]))
        });
    assert_eq!(expected.as_array().unwrap().len(), 4);
    for (row, expected) in expected.as_array().unwrap().iter().enumerate() {
        let (bounds, mask) = (&expected["box"], &expected["mask"]);
        assert_eq!(json(&coco, "boxes")[row], json!([bounds, bounds]));
        assert_eq!(json(&coco, "masks")[row], json!([mask, mask]));
        assert_eq!(json(&coco, "keypoints")[row][0], json!([expected["point"], [0, 0, 0]]));
        assert_eq!(from_coco[row], json!([[bounds, mask], [bounds, mask]]));
        assert_eq!(from_labelme[row], json!([[bounds, mask]]));
        assert_eq!(from_voc[row], json!([[bounds, []]]));
        let file = values(&voc, "masks")[row].as_media().unwrap().clone();
        assert_eq!(rows_of(&cenote_media::decode(Kind::Mask, &file).unwrap()), *mask);
    }
    // An export writes polygons only if they give exactly the mask, so these were turned too.
    for (name, step) in [("coco", 2), ("labelme", 1)] {
        let written = scratch.text(&format!("{name}-out/annotations/instances.json"));
        let written: Json = serde_json::from_str(&written).unwrap();
        assert!((0..4).all(|row| written["annotations"][step * row]["segmentation"].is_array()));
    }
    // It states the upright size, so nothing is turned twice.
    let (again, _) = imported(&scratch.path("coco-out"), options());
    assert_eq!(json(&again, "boxes"), json(&coco, "boxes"));

    for (name, bounds) in [("coco", [3, 2, 11, 7]), ("labelme", [3, 2, 14, 9])] {
        let as_stored = unborn();
        cenote_store::block_on(async {
            let mut edit = as_stored.transaction("Add a column").await?;
            edit.add_column(cenote_format::Column::image("image").ignoring_exif())?;
            edit.commit().await
        })
        .unwrap();
        assert_eq!(add(&as_stored, &scratch.path(name), options()).warnings, [""; 0]);
        assert_eq!(json(&as_stored, "boxes")[1][0], json!(bounds));
    }
}
