//! Each query of `tests/data/deeplake.json` gets Deep Lake's answer, or differs as the manual says.
//!
//! `deeplake` is what Deep Lake 4.7.4 gave: rows, `error`, or `varies` where that changed from run to
//! run. Where TQL differs, `differs` names a row of the manual's table, and `cenote` is its answer.

use cenote_format::{DType, Value};
use cenote_tql::Session;
use serde_json::{Value as Json, json};

use crate::fixture::{clips, deeplake_answers, show, values};

fn as_json(value: &Value) -> Json {
    match value {
        Value::Sequence(items) => items.iter().map(as_json).collect(),
        Value::Text(text) if text.starts_with(['{', '[']) => serde_json::from_str(text).unwrap(),
        Value::Null => Json::Null,
        Value::Tensor(tensor) if tensor.dtype() != DType::Bool => {
            serde_json::from_str(&show(value)).unwrap_or_else(|_| show(value).into())
        }
        _ => show(value).into(),
    }
}

fn agree(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Number(a), Json::Number(b)) => {
            (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-4
        }
        (Json::Array(a), Json::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agree(a, b))
        }
        (Json::Object(a), Json::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| agree(a, &b[key]))
        }
        _ => a == b,
    }
}

#[test]
fn every_answer_agrees_or_is_a_listed_difference() {
    let manual = include_str!("../../../../docs/tql.md");
    let table = manual.split_once("## Differences from Deep Lake").unwrap().1;
    let (answers, session) = (deeplake_answers(), &mut Session::new(&clips()));
    let queries = answers["queries"].as_array().unwrap();
    assert_eq!(queries.len(), 131);
    let mut failures = Vec::new();
    for case in queries {
        let rows = values(session, case["query"].as_str().unwrap());
        let found = rows.as_ref().map_or(json!("error"), |rows| {
            rows.iter().map(|row| row.iter().map(as_json).collect::<Json>()).collect()
        });
        let is_right = match case["differs"].as_str() {
            None => agree(&found, &case["deeplake"]),
            Some(topic) => {
                table.contains(&format!("\n| {topic} |"))
                    && agree(&found, &case["cenote"])
                    && !agree(&found, &case["deeplake"])
            }
        };
        if !is_right {
            failures.push(format!(
                "{}\t{found}\t{:?}",
                case["query"],
                rows.err().map(|error| error.to_string())
            ));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
