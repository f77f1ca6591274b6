//! Seeded subscripts, broadcasts and reductions against NumPy.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use cenote_format::{Column, DType, Tensor, Value};
use cenote_tql::Session;

use crate::fixture::{Random, create, values};

/// Evaluates one expression a line, and prints its shape and elements, or null for an error.
const SCRIPT: &str = "
import json, sys
import numpy as np
from PIL import Image
from numpy import newaxis as NEWAXIS
true, false = True, False
def counted(*shape): return np.arange(np.prod(shape)).reshape(shape) * 7 % 23 - 9
small = loose = fixed = counted(3, 4, 2, 3)
large = counted(3, 4, 2, 3000)
ASUM, PROD, MEAN, STD, AMIN, AMAX, ARGMIN, ARGMAX = np.sum, np.prod, np.mean, np.std, np.min, np.max, np.argmin, np.argmax
ANY, ALL, ABS, CLIP, TRANSPOSE, FLATTEN, DOT = np.any, np.all, np.abs, np.clip, np.transpose, np.ravel, np.dot
LOGICAL_AND, LOGICAL_OR, LOGICAL_NOT, SQRT, EXP, LN = np.logical_and, np.logical_or, np.logical_not, np.sqrt, np.exp, np.log
def norm(order): return lambda x, axis=None: np.linalg.norm(x.ravel() if axis is None else x, order, axis)
L1_NORM, L2_NORM, LINF_NORM = norm(1), norm(2), norm(np.inf)
def NONZERO(x): return np.squeeze(np.nonzero(x), 0) if x.ndim == 1 else np.array(np.nonzero(x))
def COSINE_SIMILARITY(a, b): return a @ b / np.linalg.norm(a) / np.linalg.norm(b)
def HAMMING_DISTANCE(a, b): return np.sum(a != b)
def MAXSIM(document, query): return (query @ document.T).max(1).sum()
def RESHAPE(x, *shape): return x.reshape(shape)
def ASTYPE(x, dtype): return x.astype(dtype)
def SHAPE(x): return np.shape(x)
def RESIZE(x, height, width):
    plane = lambda x: np.asarray(Image.fromarray(x.astype('float32')).resize((width, height), Image.BILINEAR))
    return np.stack([plane(x[..., channel]) for channel in range(x.shape[2])], -1)
for line in sys.stdin.read().splitlines():
    try:
        value = np.asarray(eval(line), dtype=float)
        print(json.dumps([value.shape, value.ravel().tolist()]))
    except (IndexError, ValueError):
        print('null')
";

fn counted(last: usize) -> Value {
    Tensor::from_vec([3, 4, 2, last], (0..24 * last as i32).map(|at| at * 7 % 23 - 9).collect())
        .unwrap()
        .into()
}

fn subscript(random: &mut Random) -> String {
    let mut has_ellipsis = false;
    let items = (0..1 + random.below(4)).map(|_| {
        let kind = random.below(14);
        let mut number = |reach: usize| (random.below(2 * reach) as i64 - reach as i64).to_string();
        match kind {
            0..=2 => number(3),
            3 => format!("{}:{}", number(6), number(6)),
            4 => format!("{}::{}", number(6), number(3)),
            5 => format!(":{}:{}", number(6), number(3)),
            6 => format!("{}:{}:{}", number(5), number(5), number(2)),
            7 => format!("[{}, {}]", number(2), number(3)),
            8 => format!("[[{}], [{}], [0]]", number(2), number(2)),
            9 => [
                "[true, false, true]",
                "[false, true]",
                "small[:, :, 0, 0] > 0",
                "small[0, 0] > 99",
            ][random.below(4)]
            .to_owned(),
            10 => "NEWAXIS".to_owned(),
            11 if !std::mem::replace(&mut has_ellipsis, true) => "...".to_owned(),
            _ => ":".to_owned(),
        }
    });
    items.collect::<Vec<_>>().join(", ")
}

fn expressions() -> Vec<String> {
    let random = &mut Random(5);
    let mut all: Vec<String> = (0..420)
        .map(|at| format!("{}[{}]", ["small", "loose", "fixed"][at % 3], subscript(random)))
        .collect();
    all.extend((0..30).map(|_| format!("FLATTEN(large[{}])[::499]", subscript(random))));
    all.extend((0..60).map(|_| format!("SHAPE(loose[{}])", subscript(random))));
    for dtype in ["int8", "int32", "float16", "float32", "float64"] {
        let (a, b) = (format!("ASTYPE(large[0, 1, 0], '{dtype}')"), "large[2, 0, 1]");
        all.push(format!("DOT({a}, {b} / 7)"));
        all.push(format!("HAMMING_DISTANCE({a}, CLIP({a}, -3, 5))"));
        all.push(format!("MAXSIM(RESHAPE({a}, -1, 50), RESHAPE({b}[:150], -1, 50))"));
    }
    all.extend((0..20).map(|_| {
        let [rows, columns, height, width] = [(); 4].map(|()| 1 + random.below(30));
        format!("RESIZE(RESHAPE(large, 40, -1, 2)[:{rows}, :{columns}] / 4, {height}, {width})")
    }));
    let parts = [
        "small",
        "fixed[0]",
        "loose[:, :1]",
        "small[0, 0, 0]",
        "fixed[0, :, :, :1]",
        "small[:, 0, 0, 0]",
        "2",
        "0.5",
    ];
    for (at, operator) in
        ["+", "-", "*", "<", ">=", "==", "!="].iter().cycle().take(100).enumerate()
    {
        all.push(format!("{} {operator} {}", parts[at % 6], parts[random.below(parts.len())]));
    }
    for name in [
        "ASUM",
        "PROD",
        "MEAN",
        "STD",
        "AMIN",
        "AMAX",
        "ARGMIN",
        "ARGMAX",
        "ANY",
        "ALL",
        "L1_NORM",
        "L2_NORM",
        "LINF_NORM",
    ] {
        all.extend((-5..5).map(|axis| {
            format!("{name}({}, {axis})", ["small", "loose / 4", "fixed"][random.below(3)])
        }));
        all.push(format!("{name}(small[0, 0])"));
    }
    all.extend(
        [
            "small / (ABS(fixed[0]) + 1)",
            "CLIP(small, -2, fixed[0, 0])",
            "SQRT(ABS(small))",
            "EXP(small / 8)",
            "LN(small + 10)",
            "LOGICAL_AND(small, fixed[0] > 0)",
            "LOGICAL_OR(small > 5, LOGICAL_NOT(fixed))",
            "NONZERO(small > 9)",
            "NONZERO(small[0, 0, 0])",
            "TRANSPOSE(small)",
            "TRANSPOSE(fixed, [1, -1, 0, 2])",
            "DOT(large[0, 0, 0, :21], large[1, 0, 0, :21])",
            "COSINE_SIMILARITY(large[0, 0, 0, :21], large[1, 0, 0, :21] / 3)",
        ]
        .map(str::to_owned),
    );
    all
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn tensors_agree_with_numpy() {
    let expressions = expressions();
    let python = std::env::var("CENOTE_TEST_PYTHON")
        .expect("CENOTE_TEST_PYTHON names a Python with NumPy and Pillow");
    let mut child = Command::new(python)
        .args(["-c", SCRIPT])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(expressions.join("\n").as_bytes()).unwrap();
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(output.lines().count(), expressions.len());

    let tensor = |name| Column::tensor(name, DType::I32);
    let columns = vec![
        tensor("small").with_shape([None; 4]),
        tensor("loose"),
        tensor("fixed").with_shape([3, 4, 2, 3].map(Some)),
        tensor("large"),
    ];
    let session = &mut Session::new(&create(
        columns,
        [vec![counted(3), counted(3), counted(3), counted(3000)]],
    ));
    let (mut compared, mut faults) = (0, Vec::new());
    for (expression, line) in expressions.iter().zip(output.lines()) {
        let wanted: Option<(Vec<usize>, Vec<f64>)> = serde_json::from_str(line).unwrap();
        let result = values(session, &format!("SELECT {expression}"));
        let found = result.as_ref().ok().and_then(|rows| rows[0][0].as_tensor());
        let agrees = match (&wanted, found) {
            (Some((shape, elements)), Some(found)) => {
                compared += 1;
                // Pillow works in 32 bits.
                let error = if expression.starts_with("RESIZE") { 1e-6 } else { 1e-9 };
                found.shape() == shape
                    && found.numbers().zip(elements).all(|(found, wanted)| {
                        (found.as_f64() - wanted).abs() <= error * wanted.abs().max(1.0)
                    })
            }
            (None, None) => true,
            _ => false,
        };
        if !agrees {
            faults.push(format!(
                "{expression}: NumPy {:?}, TQL {result:?}",
                wanted.map(|(shape, _)| shape)
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(compared > 400, "only {compared} had a value");
}
