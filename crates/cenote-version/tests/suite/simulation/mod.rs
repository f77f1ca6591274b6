//! Random operations of several writers on a faulty store, against a model.
//!
//! An operation may be paused at any request before its entry is sent, while other writers run.
//! `CENOTE_SEEDS=FROM..TO` chooses the seeds.

mod edits;
mod perform;
mod table;
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use cenote_format::{ErrorKind, layout::Entry};
use cenote_version::{Dataset, Side, Transaction};
use futures::{FutureExt, future::BoxFuture};
use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};

use self::{
    edits::{Edits, mismatch},
    perform::{check_diff, perform},
    table::{COLUMNS, Choice, OPTIONAL, Table},
    world::{Effect, Operation, Views, World},
};
use crate::{
    faulty::{Client, Fault},
    pets::*,
};

const STEPS: usize = 40;
const WRITERS: usize = 3;

/// An operation that a writer has yet to send.
struct Job {
    operation: Operation,
    tx: Option<Transaction>,
    /// The place in the history of the world in which it began.
    start: usize,
}

struct Simulation {
    rng: StdRng,
    writers: Vec<(Client, Dataset)>,
    /// Each writer's open transactions.
    open: [Vec<Job>; WRITERS],
    observer: Dataset,
    /// The world after each entry of the log.
    history: Vec<World>,
    writes: u64,
    /// How often each thing happened, to show that the runs are not idle.
    tally: BTreeMap<String, u64>,
}

impl Simulation {
    async fn new(seed: u64) -> Self {
        let bucket = Client::new();
        let observer = Dataset::create(bucket.direct(), schema()).await.unwrap();
        let mut table =
            Table { classes: vec![(0, "cat".into()), (1, "dog".into())], ..Table::default() };
        (0..OPTIONAL).for_each(|column| table.names[column] = Some(COLUMNS[column].into()));
        let world = World {
            commits: [(head(&observer), (Vec::new(), Arc::new(table)))].into(),
            branches: [("main".into(), head(&observer))].into(),
            ..World::default()
        };
        let mut writers = Vec::new();
        for client in (0..WRITERS).map(|_| bucket.peer()) {
            writers.push((client.clone(), Dataset::open(client.store()).await.unwrap()));
        }
        let (rng, (open, tally)) = (StdRng::seed_from_u64(seed), Default::default());
        Self { rng, writers, open, observer, history: vec![world], writes: 0, tally }
    }

    fn world(&self) -> &World {
        self.history.last().unwrap()
    }

    fn count(&mut self, what: impl ToString) {
        *self.tally.entry(what.to_string()).or_default() += 1;
    }

    async fn begin(&mut self, writer: usize, branch: String, flushes: usize) -> Job {
        let dataset = self.writers[writer].1.at(&branch).await.unwrap();
        let (base, tx) = (head(&dataset), begin(&dataset).await);
        self.writes += 1;
        let table = self.world().table(base).clone();
        let mut edits = Edits { tx, table, new_rows: 0, writer: self.writes };
        if self.rng.random_ratio(1, 8) {
            edits.stage(&mut self.rng, &dataset).await;
        }
        for _ in 0..flushes {
            edits.append(&mut self.rng).await;
            edits.tx.snapshot().await.unwrap();
        }
        for _ in 0..self.rng.random_range(1..5) {
            edits.edit(&mut self.rng).await;
        }
        let Edits { tx, table, new_rows, .. } = edits;
        let operation = Operation::Commit { branch, base, table, new_rows };
        Job { operation, tx: Some(tx), start: self.history.len() - 1 }
    }

    async fn choose(&mut self, writer: usize) -> Job {
        let world = self.world().clone();
        let rng = &mut self.rng;
        let branch = world.branches.keys().choose(rng).unwrap().clone();
        let commit = match rng.random_range(0..4) {
            0 => *world.commits.keys().choose(rng).unwrap(),
            1 => *world.commits.keys().rev().take(4).choose(rng).unwrap(),
            _ => *world.branches.values().choose(rng).unwrap(),
        };
        let tag = rng.random_ratio(1, 4);
        let name = format!("{}{}", if tag { "tag" } else { "branch" }, rng.random_range(0..2));
        let choices =
            [Choice::None, Choice::Each, Choice::All(Side::Ours), Choice::All(Side::Theirs)];
        let choice = *choices.choose(rng).unwrap();
        let view = format!("view{}", rng.random_range(0..2));
        let operation = match rng.random_range(0..37) {
            _ if world.branches.len() == 1 && rng.random() => Operation::Name { name, commit, tag },
            0..9 => Operation::Merge { branch, source: commit, undo: false, choice },
            9..11 if !world.commits[&commit].0.is_empty() => {
                Operation::Merge { branch, source: commit, undo: true, choice }
            }
            11 => Operation::Restore { branch, target: commit },
            12..14 => Operation::Compact { branch },
            14..16 => Operation::Name { name, commit, tag },
            16 => Operation::Unname { name, tag },
            17..19 => {
                Operation::Collect { grace: rng.random_ratio(1, 3), expire: rng.random_ratio(2, 3) }
            }
            19..22 => {
                let commits = [commit, *world.commits.keys().rev().take(8).choose(rng).unwrap()];
                Operation::SaveView { name: view, commits, replace: rng.random() }
            }
            22 => Operation::CopyView { name: view, commit },
            23 => Operation::DropView { name: view },
            _ => {
                for _ in self.open[writer].len()..rng.random_range(1..3) {
                    let job = self.begin(writer, branch.clone(), 0).await;
                    self.open[writer].push(job);
                }
                let at = self.rng.random_range(0..self.open[writer].len());
                return self.open[writer].remove(at);
            }
        };
        Job { operation, tx: None, start: self.history.len() - 1 }
    }

    /// Gives a client its faults for one operation. The flag is set once one has struck.
    fn sabotage(&mut self, client: &Client, may_pause: bool) -> Arc<AtomicBool> {
        let struck = Arc::new(AtomicBool::new(false));
        let (flag, mut rng) = (struck.clone(), StdRng::from_rng(&mut self.rng));
        let (flaky, outage) = (rng.random_ratio(1, 3), rng.random_ratio(1, 12));
        let mut until_pause =
            (may_pause && rng.random_ratio(1, 3)).then(|| rng.random_range(0..20));
        let mut sent = false;
        client.follow(move |request| {
            if until_pause.take_if(|left| *left == 0 || request.adds_entry()).is_some() {
                return Fault::Pause;
            }
            until_pause = until_pause.map(|left| left - 1);
            let faults =
                [Fault::Fail, Fault::LoseReply, Fault::Retried, Fault::Collide, Fault::Late];
            sent |= request.adds_entry();
            let chance = match () {
                () if outage && sent => 1.0,
                () if !flaky => 0.0,
                () if request.adds_entry() => 0.5,
                () => 0.02,
            };
            match rng.random_bool(chance) {
                true => flag.store(true, Relaxed),
                false => return *[Fault::None, Fault::Delay].choose(&mut rng).unwrap(),
            }
            if outage && rng.random_ratio(3, 4) {
                Fault::Late
            } else {
                *faults.choose(&mut rng).unwrap()
            }
        });
        struck
    }

    /// One operation by one of the writers that are `free`.
    fn step(&mut self, mut free: Vec<usize>) -> BoxFuture<'_, ()> {
        async move {
            let writer = free.swap_remove(self.rng.random_range(0..free.len()));
            if self.rng.random_ratio(1, 5) {
                self.writers[writer].1 = reopen(&self.writers[writer].1).await;
            }
            let job = self.choose(writer).await;
            self.carry_out(writer, job, free).await;
        }
        .boxed()
    }

    async fn carry_out(&mut self, writer: usize, mut job: Job, free: Vec<usize>) {
        let ((client, dataset), sent_in) = (self.writers[writer].clone(), self.history.len() - 1);
        // The choices made one by one would lapse, which has its own test.
        let lapses = matches!(job.operation, Operation::Merge { choice: Choice::Each, .. });
        let struck = self.sabotage(&client, !free.is_empty() && !lapses);
        let work = perform(&dataset, &job.operation, job.tx.take());
        let (result, paused) = client.pause(work, self.step(free.clone())).await;
        client.heal();
        let kind = result.as_ref().err().map(|error| error.kind());
        self.count(kind.map_or("success".to_owned(), |kind| format!("{kind:?}")));
        paused.inspect(|()| self.count("paused"));

        let mut landed = self.record(&job).await;
        if kind == Some(ErrorKind::OutcomeUnknown) && !free.is_empty() && self.rng.random() {
            self.step(free).await;
        }
        client.deliver().await;
        if self.record(&job).await {
            assert!(!landed && kind == Some(ErrorKind::OutcomeUnknown), "{result:?} landed late");
            self.count("landed late");
            landed = true;
        }
        let allowed = |effect: Effect| {
            let start = &self.history[job.start];
            self.history[sent_in..]
                .iter()
                .any(|world| world.allows(&job.operation, start, 0).contains(&effect))
        };
        let collects = matches!(job.operation, Operation::Collect { .. });
        let sound = match kind {
            None => landed || allowed(Effect::Nothing),
            Some(ErrorKind::OutcomeUnknown) => struck.load(Relaxed),
            Some(ErrorKind::Unavailable) => struck.load(Relaxed) && (collects || !landed),
            Some(kind) => !landed && allowed(Effect::Refused(kind)),
        };
        assert!(sound, "{:?} gave {result:?}; landed: {landed}", job.operation);
        if collects && landed {
            self.check_commits(false).await;
        }
    }

    /// Whether the log has a new entry, which must then be an allowed effect of the job.
    async fn record(&mut self, job: &Job) -> bool {
        if self.observer.store().size(&Entry::path(self.history.len() as u64)).await.is_err() {
            return false;
        }
        let refs = (self.observer.branches().await.unwrap(), self.observer.tags().await.unwrap());
        let saved = self.observer.views().await.unwrap().into_iter();
        let views: Views =
            saved.map(|view| (view.name.clone(), view.record().keeps.clone())).collect();
        let (mut world, mut mismatches) = (self.world().clone(), Vec::new());
        self.writes += 1;
        let start = &self.history[job.start];
        let mut found = None;
        for effect in world.allows(&job.operation, start, self.writes) {
            match effect {
                Effect::Refs(branches, tags) if (&branches, &tags) == (&refs.0, &refs.1) => {
                    found = Some("entry")
                }
                Effect::Views(expected) => (world.views, found) = (expected, Some("view")),
                Effect::Copy(name, commit) => {
                    let copy = *views[&name].first().unwrap();
                    let mut table = world.table(commit).clone();
                    table.rows = (world.next_id..).zip(table.rows.into_values()).collect();
                    world.next_id += table.rows.len() as u64;
                    world.copies.insert(copy, Arc::new(table));
                    world.views.insert(name, [copy].into());
                    found = Some("copied view");
                }
                Effect::Commit { branch, parents, table, new_rows } if found.is_none() => {
                    let dataset = self.observer.at(&branch).await.unwrap();
                    if let Some(mismatch) = mismatch(&dataset.snapshot(), &table).await {
                        mismatches.push(mismatch);
                        continue;
                    }
                    world.branches.insert(branch, head(&dataset));
                    assert_eq!(
                        (&dataset.commit().unwrap().parents, &world.branches, &world.tags),
                        (&parents, &refs.0, &refs.1)
                    );
                    found = Some(match parents[..] {
                        [a, b] if world.bases(a, b).len() > 1 => "criss-cross merge",
                        [_, _] => "merge",
                        _ => "commit",
                    });
                    assert!(
                        world.commits.insert(head(&dataset), (parents, Arc::new(table))).is_none()
                    );
                    world.next_id += new_rows;
                }
                _ => {}
            }
        }
        let found =
            found.unwrap_or_else(|| panic!("{:?} must not land so: {mismatches:?}", job.operation));
        assert_eq!(world.views, views, "{:?}", job.operation);
        if matches!(found, "view" | "copied view") {
            assert_eq!((&world.branches, &world.tags), (&refs.0, &refs.1));
        }
        (world.branches, world.tags) = refs;
        if let Operation::Collect { grace, expire } = job.operation {
            world.sweeps += u64::from(!grace);
            if expire {
                world.expire(start);
            }
        }
        // Whatever has a name must be whole.
        world.expirable = &world.expirable - &world.named();
        self.history.push(world);
        self.count(found);
        true
    }

    /// Reads the commits with empty caches: those that have a name, or all that may have expired too.
    async fn check_commits(&mut self, all: bool) {
        let (fresh, world) = (reopen(&self.observer).await, self.world().clone());
        let mut live = Vec::new();
        for id in world
            .named()
            .iter()
            .chain(world.commits.keys().filter(|_| all))
            .copied()
            .collect::<BTreeSet<_>>()
        {
            match fresh.at(&id.to_string()).await {
                Ok(dataset) => {
                    assert_eq!(mismatch(&dataset.snapshot(), world.table(id)).await, None)
                }
                Err(error)
                    if error.kind() == ErrorKind::NotFound && world.expirable.contains(&id) =>
                {
                    self.count("expired");
                    continue;
                }
                Err(error) => panic!("{error}"),
            }
            live.extend(world.commits.contains_key(&id).then_some(id));
        }
        let [from, to] = [(); 2].map(|()| *live.choose(&mut self.rng).unwrap());
        check_diff(&fresh, &world, from, to).await;
    }
}

async fn run(seed: u64) -> BTreeMap<String, u64> {
    let mut simulation = Simulation::new(seed).await;
    // Every fourth run starts with enough chunks for a tree of several fragments.
    let rows =
        simulation.begin(0, "main".into(), if seed.is_multiple_of(4) { 60 } else { 3 }).await;
    simulation.carry_out(0, rows, Vec::new()).await;
    for _ in 0..STEPS {
        simulation.step((0..WRITERS).collect()).await;
    }
    simulation.check_commits(true).await;
    assert_intact(simulation.observer.store()).await;
    simulation.tally
}

#[test]
fn writers_on_a_faulty_store_agree_with_the_model() {
    let seeds = std::env::var("CENOTE_SEEDS").unwrap_or_else(|_| "0..16".into());
    let (from, to) = seeds.split_once("..").expect("CENOTE_SEEDS is FROM..TO");
    let (mut tally, mut failed) = (BTreeMap::<_, u64>::new(), Vec::new());
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        match cenote_store::block_on(cenote_store::runtime().spawn(run(seed))) {
            Ok(counts) => counts
                .into_iter()
                .for_each(|(what, count)| *tally.entry(what).or_default() += count),
            Err(panic) => failed.push(format!("seed {seed}: {panic}")),
        }
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "{failed:#?}");
    let faults = ["Conflict", "OutcomeUnknown", "paused", "landed late"];
    for what in ["merge", "expired", "view", "copied view"].into_iter().chain(faults) {
        assert!(tally.contains_key(what), "no run had this: {what}");
    }
}
