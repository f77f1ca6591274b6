//! A dataset as one tree of MessagePack values, and sealing its records again after a change.
//!
//! The roots are the objects of the log. A pointer has one more child than its fields: what it
//! leads to, as `[record]`, or for a chunk `[index, blocks]`.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use cenote_store::Store;
use rmpv::Value;

const HEADER: usize = 6;
/// The step from a pointer to what it leads to.
const FOLLOW: usize = usize::MAX;
/// Later items of a list are like its first ones.
const MAX_ITEMS: usize = 10;

#[derive(Clone)]
pub struct Objects(BTreeMap<String, Bytes>);

/// One stored value, and the way to it.
pub struct Place {
    root: String,
    steps: Vec<usize>,
    pub value: Value,
}

impl Objects {
    pub async fn load(store: &Store) -> Self {
        let mut objects = BTreeMap::new();
        for object in store.list("").await.unwrap() {
            let bytes = store.get(&object.path).await.unwrap();
            objects.insert(object.path, bytes);
        }
        Self(objects)
    }

    pub async fn store(&self) -> Store {
        let store = Store::memory();
        for (path, bytes) in &self.0 {
            store.put(path, vec![bytes.clone()]).await.unwrap();
        }
        store
    }

    /// Every value, each by the way from the newest entry that leads to it.
    pub fn places(&self) -> Vec<Place> {
        let (mut places, mut followed) = (Vec::new(), HashSet::new());
        for (root, bytes) in self.0.iter().rev().filter(|(_, bytes)| bytes.starts_with(b"CNT")) {
            let is_root = root.starts_with("log/");
            let mut pending: Vec<_> = open(bytes)
                .filter(|_| is_root)
                .map(|value| (Vec::new(), value))
                .into_iter()
                .collect();
            while let Some((steps, mut value)) = pending.pop() {
                let target = self.follow(&value).filter(|_| followed.insert(value.to_string()));
                let limit = if value.is_array() { MAX_ITEMS } else { usize::MAX };
                let below = children(&mut value).into_iter().take(limit).map(|child| child.clone());
                for (step, child) in below.enumerate().chain(target.map(|(_, to)| (FOLLOW, to))) {
                    pending.push(([&steps[..], &[step]].concat(), child));
                }
                places.push(Place { root: root.clone(), steps, value });
            }
        }
        places
    }

    /// Changes a value, if it is still there. `also` sees each record on the way to it.
    pub fn set(&mut self, place: &Place, new: &Value, also: &dyn Fn(&mut Value)) -> Option<()> {
        let (letter, mut record) = (self.0[&place.root][3], open(&self.0[&place.root])?);
        self.descend(&mut record, &place.steps, new, also)?;
        self.0.insert(place.root.clone(), seal(letter, &record).into());
        Some(())
    }

    fn descend(
        &mut self,
        value: &mut Value,
        steps: &[usize],
        new: &Value,
        also: &dyn Fn(&mut Value),
    ) -> Option<()> {
        match steps {
            [] => *value = new.clone(),
            [FOLLOW, rest @ ..] => {
                let (letter, mut target) = self.follow(value)?;
                self.descend(&mut target, rest, new, also)?;
                also(&mut target);
                self.repoint(value, letter, target)?;
            }
            [step, rest @ ..] => {
                self.descend(children(value).into_iter().nth(*step)?, rest, new, also)?;
                self.repeat_tiles(value, *step);
            }
        }
        Some(())
    }

    /// A pointer to a tiled chunk repeats the list of tiles that is in that chunk's index.
    fn repeat_tiles(&self, chunk: &mut Value, changed: usize) -> Option<()> {
        field(chunk, "tiles").filter(|_| changed == 0)?;
        let (_, target) = self.follow(&chunk["home"].as_map()?.first()?.1)?;
        *field(chunk, "tiles")? = target[0]["tiles"]["chunks"].clone();
        Some(())
    }

    /// The letter of the record that a pointer leads to, and its content.
    fn follow(&self, pointer: &Value) -> Option<(u8, Value)> {
        let (before, record) = match pointer["object"].as_str() {
            Some(name) => {
                let offset = pointer["offset"].as_u64()? as usize;
                let (before, rest) = self.0.get(name)?.split_at_checked(offset)?;
                (before, rest.get(..pointer["length"].as_u64()? as usize)?)
            }
            None => {
                pointer["bytes"].as_slice()?.split_at_checked(pointer["index"].as_u64()? as usize)?
            }
        };
        let (mut content, letter) = (vec![open(record)?], record[3]);
        content.extend(before.get(HEADER..).filter(|_| letter == b'I').map(Value::from));
        Some((letter, content.into()))
    }

    /// Stores `target`, and makes `pointer` lead to it. The old one stays, for other pointers.
    fn repoint(&mut self, pointer: &mut Value, letter: u8, target: Value) -> Option<()> {
        let (mut record, mut object) = (target[0].clone(), Vec::new());
        if let Some(blocks) = target[1].as_slice() {
            seal_blocks(&mut record, blocks);
            object = [b"CNTC\x01\0", blocks].concat();
        }
        let (offset, record) = (object.len(), seal(letter, &record));
        object.extend(&record);
        if pointer["object"].is_nil() {
            *field(pointer, "bytes")? = object.into();
            *field(pointer, "index")? = offset.into();
            return Some(());
        }
        let extension = if letter == b'I' { "chunk" } else { "manifest" };
        let name = format!("data/{:010}-{:024x}.{extension}", 0, self.0.len());
        *field(pointer, "object")? = name.as_str().into();
        *field(pointer, "offset")? = offset.into();
        *field(pointer, "length")? = record.len().into();
        *field(pointer, "crc")? = u32::from_le_bytes(*record.last_chunk()?).into();
        self.0.insert(name, object.into());
        Some(())
    }
}

pub fn children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Map(fields) => fields.iter_mut().map(|(_, value)| value).collect(),
        _ => Vec::new(),
    }
}

fn field<'a>(map: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Map(fields) = map else { return None };
    fields.iter_mut().find(|(key, _)| key.as_str() == Some(name)).map(|(_, value)| value)
}

fn open(record: &[u8]) -> Option<Value> {
    let body = record.get(HEADER..record.len().checked_sub(4)?)?;
    let body = if record[5] == 0 { body.to_vec() } else { zstd::decode_all(body).ok()? };
    rmpv::decode::read_value(&mut &body[..]).ok()
}

fn seal(letter: u8, content: &Value) -> Vec<u8> {
    let mut record = vec![b'C', b'N', b'T', letter, 1, 0];
    rmpv::encode::write_value(&mut record, content).unwrap();
    record.extend(crc32fast::hash(&record).to_le_bytes());
    record
}

fn seal_blocks(index: &mut Value, mut blocks: &[u8]) -> Option<()> {
    for entry in children(field(index, "blocks")?) {
        let block = blocks.split_off(..entry[1].as_u64()? as usize)?;
        *children(entry).into_iter().nth(2)? = crc32fast::hash(block).into();
    }
    Some(())
}
