//! `clattering demo`: a broker, a producer, and a group whose members come and go.

mod share;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use clap::{Args, value_parser};
use clattering::Broker;
use clattering_client::{Client, Consumer, Credentials, Position, Source};

use super::args::GroupProtocol;
use super::groups::explain;
use super::http::HttpApi;
use super::output::{each, print};
use super::platform;

const TOPIC: &str = "sightings";
const PARTITIONS: i32 = 6;
const GROUP: &str = "watchers";
const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(50);
const BIRDS: [&str; 8] =
    ["jackdaw", "rook", "magpie", "jay", "raven", "chough", "crow", "nutcracker"];

#[derive(Clone, Copy)]
enum Action {
    Join,
    Close,
    Crash,
}

/// The steps of one pass, which begins and ends with no members.
const SCRIPT: [(Action, &str, &str); 8] = [
    (Action::Join, "ash", "starts, and has the topic to itself"),
    (Action::Join, "birch", "starts, so ash must share"),
    (Action::Join, "cedar", "starts"),
    (Action::Close, "birch", "shuts down, and says so"),
    (Action::Join, "elm", "starts"),
    (Action::Crash, "ash", "crashes; its partitions fall behind until its session times out"),
    (Action::Close, "cedar", "shuts down"),
    (Action::Close, "elm", "shuts down too; the group keeps its commits, and its lag grows"),
];

#[derive(Args)]
pub struct DemoArgs {
    /// Compare a consumer group with a share group, with one slow worker in each
    #[arg(long)]
    share: bool,

    /// How the consumer group rebalances
    #[arg(long, value_name = "PROTOCOL", default_value = "consumer", ignore_case = true)]
    group_protocol: GroupProtocol,

    /// The pause after each step
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u64).range(..=3600))]
    pause_seconds: u64,

    /// Stop after so many rounds [default: at Ctrl-C]
    #[arg(long, value_name = "N")]
    rounds: Option<usize>,
}

struct Demo {
    broker: Broker,
    api: HttpApi,
    stop: Arc<AtomicBool>,
    /// Dropping a member's sender makes it crash.
    members: HashMap<&'static str, (Sender<()>, JoinHandle<anyhow::Result<()>>)>,
    sightings: usize,
    last_told: u64,
}

pub fn run(args: DemoArgs) -> anyhow::Result<()> {
    if args.share {
        return share::run(&args);
    }
    let builder = Broker::builder().topic(TOPIC, PARTITIONS).http();
    let broker =
        builder.set("group.consumer.session.timeout.ms", SESSION_TIMEOUT.as_millis()).start()?;
    let (http, bootstrap) = (broker.http_address().context("HTTP is off")?, broker.bootstrap());
    print(format!(
        "A broker is running at {bootstrap}, with a producer that writes to the {PARTITIONS} partitions of \"{TOPIC}\".\n\
         Watch the group at http://{http}/#/groups/{GROUP}\n\
         Join it with: clattering consume {TOPIC} --group {GROUP} --bootstrap-server {bootstrap}\n\
         Ctrl-C ends the demo.\n"
    ))?;
    let (api, stop) = (HttpApi::at(http.to_string()), platform::stop_flag()?);
    let mut demo = Demo { broker, api, stop, members: HashMap::new(), sightings: 0, last_told: 0 };
    let steps = args.rounds.map_or(usize::MAX, |rounds| rounds.saturating_mul(SCRIPT.len()));
    for (action, name, words) in SCRIPT.into_iter().cycle().take(steps) {
        if demo.stop.load(Ordering::Relaxed) {
            break;
        }
        print(format!("\n==> {name} {words}.\n"))?;
        demo.perform(action, name, args.group_protocol)?;
        demo.narrate(Duration::from_secs(args.pause_seconds))?;
    }
    Ok(())
}

impl Demo {
    fn perform(
        &mut self,
        action: Action,
        name: &'static str,
        protocol: GroupProtocol,
    ) -> anyhow::Result<()> {
        if let Some((close, thread)) = self.members.remove(name) {
            if matches!(action, Action::Close) {
                close.send(())?;
            }
            drop(close);
            return thread.join().map_err(|_| anyhow!("{name} panicked"))?;
        }
        let source = Source::Group(protocol.join(GROUP, SESSION_TIMEOUT));
        let client = Client::connect(
            self.broker.bootstrap(),
            Credentials { client_id: name.into(), ..Default::default() },
        )?;
        let mut consumer = Consumer::new(client, TOPIC, source, Position::Earliest, true)?;
        let (close, orders) = mpsc::channel();
        let thread = thread::spawn(move || {
            loop {
                match orders.try_recv() {
                    Ok(()) => return Ok(consumer.close()?),
                    Err(TryRecvError::Disconnected) => return Ok(()),
                    Err(TryRecvError::Empty) => drop(consumer.poll()?),
                }
            }
        });
        self.members.insert(name, (close, thread));
        Ok(())
    }

    /// Produces records and prints each rebalance, until it has printed one and the pause is over.
    fn narrate(&mut self, pause: Duration) -> anyhow::Result<()> {
        let mut told_at = None;
        while told_at.is_none_or(|at: Instant| at.elapsed() < pause)
            && !self.stop.load(Ordering::Relaxed)
        {
            let birds = (self.sightings..self.sightings + 2).map(|number| {
                let record = clattering::NewRecord::new(format!(
                    "{} no. {number}",
                    BIRDS[number % BIRDS.len()]
                ));
                record.partition((number % PARTITIONS as usize) as i32)
            });
            self.broker.produce(TOPIC, birds)?;
            self.sightings += 2;
            thread::sleep(TICK);
            if let Some((_, (_, thread))) =
                self.members.extract_if(|_, (_, thread)| thread.is_finished()).next()
            {
                bail!("a member ended by itself: {:?}", thread.join().ok().and_then(Result::err));
            }
            if self.broker.group(GROUP).is_err() {
                continue;
            }
            for rebalance in
                each(&explain::ask(&self.api, GROUP, "/rebalances?last=5&max_moved=0")?)
            {
                if let Some(id) = rebalance["id"].as_u64().filter(|id| *id > self.last_told) {
                    print(explain::describe_rebalance(rebalance))?;
                    self.last_told = id;
                    told_at.get_or_insert_with(Instant::now);
                }
            }
        }
        Ok(())
    }
}
