//! Where a URL from the open web may lead.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use cenote_format::{Error, Result, Setting};
use cenote_interop::engine::UrlOptions;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use crate::failure::{Failure, Reason};

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6([a, b]: [u16; 2], prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const SPECIAL_V4: [Ipv4Net; 15] = [
    v4([0, 0, 0, 0], 8),        // this network
    v4([10, 0, 0, 0], 8),       // private
    v4([100, 64, 0, 0], 10),    // shared by a carrier
    v4([127, 0, 0, 0], 8),      // loopback
    v4([168, 63, 129, 16], 32), // Azure's host
    v4([169, 254, 0, 0], 16),   // link-local
    v4([172, 16, 0, 0], 12),    // private
    v4([192, 0, 0, 0], 24),     // protocols
    v4([192, 0, 2, 0], 24),     // documentation
    v4([192, 88, 99, 0], 24),   // 6to4 relays
    v4([192, 168, 0, 0], 16),   // private
    v4([198, 18, 0, 0], 15),    // benchmarks
    v4([198, 51, 100, 0], 24),  // documentation
    v4([203, 0, 113, 0], 24),   // documentation
    v4([224, 0, 0, 0], 3),      // multicast, reserved and broadcast
];

/// All of IPv6 outside it is local, multicast or unassigned.
const GLOBAL_V6: Ipv6Net = v6([0x2000, 0], 3);
/// Protocols, Teredo among them, and two ranges for documentation.
const SPECIAL_V6: [Ipv6Net; 3] =
    [v6([0x2001, 0], 23), v6([0x2001, 0xDB8], 32), v6([0x3FFF, 0], 20)];

/// The IPv4 address that an IPv6 one stands for: mapped, behind NAT64, or by 6to4.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let join = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        [0, 0, 0, 0, 0, 0xFFFF, high, low]
        | [0x64, 0xFF9B, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some(join(high, low)),
        _ => None,
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(own) => !SPECIAL_V4.iter().any(|network| network.contains(&own)),
        IpAddr::V6(own) => match embedded(own) {
            Some(inner) => is_public(inner.into()),
            None => GLOBAL_V6.contains(&own) && !SPECIAL_V6.iter().any(|net| net.contains(&own)),
        },
    }
}

/// Public addresses, and those that the user has allowed.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    allows_all: bool,
    allowed: Vec<IpNet>,
}

impl Rule {
    pub(crate) fn new(options: &UrlOptions) -> Result<Self> {
        let parse = |text: &String| {
            text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                let cause =
                    format!(" takes an address or a network, such as 10.1.0.0/16, not {text:?}");
                Error::invalid("").and_setting(Setting::new("allow_address")).and_text(cause)
            })
        };
        let allowed = options.allowed.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { allows_all: options.allow_private, allowed })
    }

    fn check(&self, address: IpAddr) -> Result<(), Failure> {
        let is_named = self.allowed.iter().any(|network| network.contains(&address.to_canonical()));
        if self.allows_all || is_named || is_public(address) {
            return Ok(());
        }
        let detail = format!("{address} is not a public address");
        Err(Failure::new(Reason::Address, detail))
    }

    /// Parses a URL, or a redirect from `base`. A name in it is checked when it is resolved.
    pub(crate) fn url(&self, text: &str, base: Option<&Url>) -> Result<Url, Failure> {
        let url = Url::options().base_url(base).parse(text.trim());
        let url = url.map_err(|error| Failure::new(Reason::BadUrl, error))?;
        match (url.scheme(), url.host()) {
            ("http" | "https", Some(Host::Domain(_))) => {}
            ("http" | "https", Some(Host::Ipv4(address))) => self.check(address.into())?,
            ("http" | "https", Some(Host::Ipv6(address))) => self.check(address.into())?,
            _ => return Err(Failure::new(Reason::BadUrl, "only http and https are downloaded")),
        }
        Ok(url)
    }

    /// Those of a name's addresses that may be connected to, which are at least one.
    fn sift(&self, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, Failure> {
        let mut refusal = Failure::new(Reason::Dns, "the name has no address");
        found.retain(|own| self.check(own.ip()).map_err(|failure| refusal = failure).is_ok());
        if found.is_empty() { Err(refusal) } else { Ok(found) }
    }
}

/// The client connects to exactly the addresses that were checked, so a name cannot change between.
impl Resolve for Rule {
    fn resolve(&self, name: Name) -> Resolving {
        let rule = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await;
            let found = found.map_err(|error| Failure::new(Reason::Dns, error))?;
            Ok(Box::new(rule.sift(found.collect())?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(rule: &Rule, url: &str) -> Option<Reason> {
        rule.url(url, None).err().map(|failure| failure.reason)
    }

    fn allowing(networks: &[&str]) -> Result<Rule> {
        let mut options = UrlOptions::default();
        options.allowed = networks.iter().map(|network| (*network).to_owned()).collect();
        Rule::new(&options)
    }

    fn open() -> Rule {
        let mut options = UrlOptions::default();
        options.allow_private = true;
        Rule::new(&options).unwrap()
    }

    fn strict() -> Rule {
        allowing(&[]).unwrap()
    }

    #[test]
    fn special_addresses_are_refused_however_they_are_written() {
        let hosts = "0.0.0.0 0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.100.100.200
            100.127.255.255 127.0.0.1 127.255.255.254 168.63.129.16 169.254.169.254 172.16.0.0
            172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.0 198.19.255.255
            198.51.100.7 203.0.113.7 224.0.0.1 240.0.0.1 255.255.255.255
            2130706433 0x7f000001 0x7F.1 0177.0.0.1 127.1 127.0.0.1. %31%32%37.0.0.1 １２７。0。0。1
            0xA9FEA9FE example.com@10.0.0.1 user:secret@127.0.0.1:8080
            [::] [::1] [::127.0.0.1] [::8.8.8.8] [::ffff:127.0.0.1] [::ffff:a9fe:a9fe]
            [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::8.8.8.8]
            [2002:7f00:1::] [2002:c0a8:101::1] [2001::1] [2001:db8::1] [3fff::1] [100::1] [fc00::1]
            [fd00:ec2::254] [fe80::1] [fec0::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            let url = format!("http://{host}/a.jpg");
            assert_eq!(verdict(&strict(), &url), Some(Reason::Address), "{url}");
            assert_eq!(verdict(&open(), &url), None, "{url}");
        }
    }

    #[test]
    fn their_public_neighbours_are_not() {
        let hosts = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
            128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.1 192.169.0.0
            198.17.255.255 198.20.0.0 223.255.255.255 134744072 example.com 10.0.0.1@example.com
            [::ffff:8.8.8.8] [64:ff9b::8.8.8.8] [2002:808:808::1] [2001:200::1] [2606:4700::1]";
        for host in hosts.split_whitespace() {
            assert_eq!(verdict(&strict(), &format!(" HTTPS://{host}/a b.jpg ")), None, "{host}");
        }
    }

    #[test]
    fn only_http_and_https_are_followed() {
        let (open, base) = (open(), "https://example.com/a/b".parse().unwrap());
        for url in ["file:///etc/hosts", "ftp://example.com/a", "s3://b/k", "data:,x", "http://"] {
            assert_eq!(verdict(&open, url), Some(Reason::BadUrl), "{url}");
            assert!(open.url(url, Some(&base)).is_err(), "{url}");
        }
        assert_eq!(verdict(&open, "example.com/a.jpg"), Some(Reason::BadUrl));
        assert_eq!(strict().url("../c", Some(&base)).unwrap().as_str(), "https://example.com/c");
        for target in ["//10.0.0.1/c", "\\\\10.0.0.1/c"] {
            assert_eq!(strict().url(target, Some(&base)).unwrap_err().reason, Reason::Address);
        }
    }

    #[test]
    fn a_name_keeps_only_its_allowed_addresses() {
        let rule = allowing(&["10.1.0.0/16", "::1"]).unwrap();
        let list = |text: &str| -> Vec<SocketAddr> {
            text.split(' ').map(|own| SocketAddr::new(own.parse().unwrap(), 0)).collect()
        };
        let sifted = rule.sift(list("10.2.0.1 8.8.8.8 10.1.2.3 ::ffff:10.1.0.1 ::1 127.0.0.1"));
        assert_eq!(sifted.unwrap(), list("8.8.8.8 10.1.2.3 ::ffff:10.1.0.1 ::1"));
        assert_eq!(rule.sift(list("10.2.0.1 fe80::1")).unwrap_err().reason, Reason::Address);
        assert!(allowing(&["localhost"]).is_err());
    }
}
