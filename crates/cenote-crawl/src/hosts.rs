//! Whose turn it is: a queue for each host, with its limit, its pauses and its health.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::failure::{Failure, Reason};

/// A host that asks for a longer pause is taken as down meanwhile.
const MAX_PAUSE: Duration = Duration::from_secs(60);
const MAX_DOWN: Duration = Duration::from_secs(24 * 60 * 60);
/// A host is down after this many failed requests in a row, if they have gone on long enough.
const STRIKES: u32 = 32;

pub(crate) enum Turn<T> {
    /// With the number of rows that still wait for the host. [`Hosts::end`] must follow.
    Ask(Arc<str>, T, usize),
    /// Its host is down.
    Fail(T, Failure),
}

pub(crate) struct Hosts<T> {
    hosts: HashMap<Arc<str>, Host<T>>,
    /// Hosts that may have a turn, each once, in the order of their turns.
    ready: VecDeque<Arc<str>>,
    /// When each pause ends.
    alarms: BTreeSet<(Instant, Arc<str>)>,
    limit: usize,
    /// How long a host fails before it is down, and how long it then is.
    patience: Duration,
}

struct Host<T> {
    queue: VecDeque<T>,
    running: usize,
    is_listed: bool,
    paused_until: Option<Instant>,
    /// What its rows fail with during the pause, in place of waiting.
    down: Option<Failure>,
    /// The first of its failures in a row, and their count.
    strikes: Option<(Instant, u32)>,
}

impl<T> Host<T> {
    fn has_turn(&self, limit: usize) -> bool {
        let may_ask = self.paused_until.is_none() && self.running < limit;
        !self.queue.is_empty() && (may_ask || self.down.is_some())
    }
}

impl<T> Hosts<T> {
    pub(crate) fn new(limit: usize, patience: Duration) -> Self {
        let (hosts, ready, alarms) = Default::default();
        Self { hosts, ready, alarms, limit, patience }
    }

    /// Queues a row. One that has had a turn before goes first.
    pub(crate) fn push(&mut self, name: Arc<str>, row: T, goes_first: bool) {
        let host = self.hosts.entry(name.clone()).or_insert_with(|| Host {
            queue: VecDeque::new(),
            running: 0,
            is_listed: false,
            paused_until: None,
            down: None,
            strikes: None,
        });
        if goes_first {
            host.queue.push_front(row)
        } else {
            host.queue.push_back(row)
        }
        self.review(name);
    }

    pub(crate) fn next(&mut self, now: Instant) -> Option<Turn<T>> {
        while self.next_alarm().is_some_and(|alarm| alarm <= now)
            && let Some((_, name)) = self.alarms.pop_first()
        {
            if let Some(host) = self.hosts.get_mut(&name) {
                (host.paused_until, host.down) = (None, None);
            }
            self.review(name);
        }
        loop {
            let name = self.ready.pop_front()?;
            let Some(host) = self.hosts.get_mut(&name) else { continue };
            host.is_listed = false;
            let row = if host.has_turn(self.limit) { host.queue.pop_front() } else { None };
            let turn = row.map(|row| match &host.down {
                Some(failure) => Turn::Fail(row, failure.clone()),
                None => {
                    host.running += 1;
                    Turn::Ask(name.clone(), row, host.queue.len())
                }
            });
            self.review(name);
            if turn.is_some() {
                return turn;
            }
        }
    }

    /// Ends a request, which may have failed.
    pub(crate) fn end(&mut self, name: Arc<str>, failure: Option<&Failure>, now: Instant) {
        let Some(host) = self.hosts.get_mut(&name) else { return };
        host.running -= 1;
        let Some(failure) = failure.filter(|failure| failure.reason.may_pass()) else {
            host.strikes = None;
            return self.review(name);
        };
        let (since, count) = host.strikes.get_or_insert((now, 0));
        *count += 1;
        let down = |cause: String| Some(Failure::new(Reason::HostDown, cause));
        let pause = match failure.retry_after {
            Some(wait) if wait > MAX_PAUSE => {
                let cause = format!("the host asked for a pause of {wait:?}, with {failure}");
                Some((wait.min(MAX_DOWN), down(cause)))
            }
            _ if *count >= STRIKES && now - *since >= self.patience => {
                let cause = format!("{count} requests to the host failed in a row: {failure}");
                Some((self.patience.max(failure.retry_after.unwrap_or_default()), down(cause)))
            }
            wait => wait.map(|wait| (wait, None)),
        };
        if let Some((length, down)) = pause {
            let until = (now + length).max(host.paused_until.unwrap_or(now));
            if let Some(earlier) = host.paused_until.replace(until) {
                self.alarms.remove(&(earlier, name.clone()));
            }
            self.alarms.insert((until, name.clone()));
            host.down = down.or(host.down.take());
        }
        self.review(name);
    }

    pub(crate) fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|(time, _)| *time)
    }

    /// Lists a host that has a turn, and forgets one that has nothing left.
    fn review(&mut self, name: Arc<str>) {
        let Some(host) = self.hosts.get_mut(&name).filter(|host| !host.is_listed) else { return };
        if host.has_turn(self.limit) {
            host.is_listed = true;
            self.ready.push_back(name);
        } else if host.queue.is_empty() && host.running == 0 && host.paused_until.is_none() {
            self.hosts.remove(&name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn filled(limit: usize, rows: &[(&str, std::ops::Range<u32>)]) -> Hosts<u32> {
        let mut hosts = Hosts::new(limit, 60 * SECOND);
        for (name, rows) in rows {
            rows.clone().for_each(|row| hosts.push((*name).into(), row, false));
        }
        hosts
    }

    /// The rows that are asked for now, and those that fail.
    fn turns(hosts: &mut Hosts<u32>, now: Instant) -> (Vec<u32>, Vec<u32>) {
        let (mut asked, mut failed) = (Vec::new(), Vec::new());
        while let Some(turn) = hosts.next(now) {
            match turn {
                Turn::Ask(_, row, _) => asked.push(row),
                Turn::Fail(row, _) => failed.push(row),
            }
        }
        (asked, failed)
    }

    fn busy(wait: Duration) -> Failure {
        Failure { retry_after: Some(wait), ..Failure::new(Reason::Status(429), "429") }
    }

    #[test]
    fn hosts_take_turns_up_to_their_limit_and_are_then_forgotten() {
        let (mut hosts, now) = (filled(2, &[("a", 0..3), ("b", 10..11)]), Instant::now());
        assert_eq!(turns(&mut hosts, now).0, [0, 10, 1]);
        hosts.end("b".into(), None, now);
        assert_eq!(turns(&mut hosts, now).0, [0; 0]);
        hosts.end("a".into(), None, now);
        assert_eq!(turns(&mut hosts, now).0, [2]);
        (0..2).for_each(|_| hosts.end("a".into(), None, now));
        assert!(hosts.hosts.is_empty());
    }

    #[test]
    fn a_pause_holds_back_all_rows_of_its_host_and_no_others() {
        let (mut hosts, now) = (filled(1, &[("a", 0..3)]), Instant::now());
        turns(&mut hosts, now);
        hosts.end("a".into(), Some(&busy(5 * SECOND)), now);
        hosts.push("b".into(), 10, false);
        assert_eq!(turns(&mut hosts, now + 4 * SECOND).0, [10]);
        assert_eq!(turns(&mut hosts, now + 5 * SECOND).0, [1]);
        hosts.end("a".into(), Some(&busy(Duration::MAX)), now);
        assert_eq!(turns(&mut hosts, now), (vec![], vec![2]));
    }

    #[test]
    fn a_host_that_keeps_failing_is_down_for_a_while() {
        let (mut hosts, start) = (filled(1, &[("a", 0..100)]), Instant::now());
        let silence = Failure::new(Reason::Timeout, "");
        for second in 0..=60 {
            let now = start + second * SECOND;
            assert_eq!(turns(&mut hosts, now), (vec![second], vec![]));
            hosts.end("a".into(), Some(&silence), now);
        }
        assert_eq!(turns(&mut hosts, start + 61 * SECOND), (vec![], (61..100).collect()));
        hosts.push("a".into(), 100, false);
        assert_eq!(turns(&mut hosts, start + 120 * SECOND), (vec![100], vec![]));
    }
}
