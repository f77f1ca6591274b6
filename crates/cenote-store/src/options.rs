//! Our own settings, which mean the same for every remote store.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use crate::location::{Location, invalid};

const CACHE_DIR: &str = "cache_dir";
const CACHE_SIZE: &str = "cache_size";
const MAX_OUTAGE: &str = "max_outage";

const DEFAULT_CACHE_SIZE: u64 = 10_000_000_000;
const DEFAULT_MAX_OUTAGE: Duration = Duration::from_secs(120);

type Setting = (String, String);

#[derive(Debug, PartialEq)]
pub(crate) struct Options {
    /// The disk cache's folder, and its size in bytes.
    pub(crate) cache: Option<(PathBuf, u64)>,
    pub(crate) max_outage: Duration,
}

/// Parts settings into ours and the client's.
pub(crate) fn partition(settings: &[Setting]) -> (Vec<Setting>, Vec<Setting>) {
    let is_ours = |(key, _): &Setting| {
        [CACHE_DIR, CACHE_SIZE, MAX_OUTAGE].iter().any(|name| key.eq_ignore_ascii_case(name))
    };
    settings.iter().cloned().partition(is_ours)
}

impl Options {
    /// Lays `given` over the `CENOTE_` variables. An empty value asks for the default.
    pub(crate) fn read(
        given: &[Setting],
        variable: impl Fn(&str) -> Option<String>,
    ) -> io::Result<Self> {
        // With the name under which the user gave it.
        let find = |key: &str| {
            let name = format!("CENOTE_{}", key.to_uppercase());
            let given = given.iter().rfind(|(other, _)| other.eq_ignore_ascii_case(key)).cloned();
            let found = given.or_else(|| variable(&name).map(|value| (name, value)));
            found.filter(|(_, value)| !value.is_empty())
        };
        let size = find(CACHE_SIZE).map(|(name, value)| {
            let wrong = |_| invalid(format!("`{name}` must be a size such as 500MB or 20GiB"));
            value.trim().parse::<ByteSize>().map(|size| size.0).map_err(wrong)
        });
        let folder = find(CACHE_DIR).map(|(name, value)| match Location::parse(&value) {
            Ok(Location::Folder(folder)) => Ok(folder),
            _ => Err(invalid(format!("`{name}` must be a folder on this machine"))),
        });
        let cache = match (folder.transpose()?, size.transpose()?) {
            (_, Some(0)) | (None, None) => None,
            (Some(folder), size) => Some((folder, size.unwrap_or(DEFAULT_CACHE_SIZE))),
            (None, Some(_)) => {
                return Err(invalid(
                    "the cache has a size but no folder; set CENOTE_CACHE_DIR, or the setting `cache_dir`",
                ));
            }
        };
        let max_outage = find(MAX_OUTAGE).map(|(name, value)| {
            let wrong = |_| invalid(format!("`{name}` must be a time such as 30s or 10m"));
            humantime::parse_duration(value.trim()).map_err(wrong)
        });
        Ok(Self { cache, max_outage: max_outage.transpose()?.unwrap_or(DEFAULT_MAX_OUTAGE) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(given: &[(&str, &str)], variables: &[(&str, &str)]) -> io::Result<Options> {
        let given: Vec<_> = given.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        Options::read(&given, |name| Some(variables.iter().find(|pair| pair.0 == name)?.1.into()))
    }

    #[test]
    fn settings_win_over_variables() {
        let variables = [("CENOTE_CACHE_DIR", "/a"), ("CENOTE_MAX_OUTAGE", "10m")];
        let expected =
            Options { cache: Some(("/a".into(), 2 << 30)), max_outage: Duration::from_secs(600) };
        assert_eq!(read(&[("cache_size", "2GiB")], &variables).unwrap(), expected);
        for off in [("cache_size", "0"), ("cache_dir", "")] {
            assert_eq!(read(&[off], &variables).unwrap().cache, None);
        }
    }

    #[test]
    fn a_bad_value_is_refused_by_the_name_that_was_used() {
        for (name, value, named) in [
            ("CENOTE_CACHE_SIZE", "lots", "CENOTE_CACHE_SIZE"),
            ("CENOTE_CACHE_SIZE", "1GB", "CENOTE_CACHE_DIR"),
            ("CENOTE_CACHE_DIR", "s3://b", "CENOTE_CACHE_DIR"),
            ("CENOTE_MAX_OUTAGE", "60", "CENOTE_MAX_OUTAGE"),
        ] {
            let message = read(&[], &[(name, value)]).unwrap_err().to_string();
            assert!(message.contains(named), "{message}");
        }
    }
}
