//! A month of conversation, priced under one policy of compaction. The policy and the prices are the product's own.

use std::time::Duration;

use nightjar_agent::Policy;
use nightjar_model::{Settings, Usage};

/// The instructions, the tools and a page of memory.
const PREFIX: u32 = 3000;
/// What a model thinks before it writes a summary.
const THINKING: u32 = 500;
const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;

#[derive(Clone, Copy, Debug)]
pub enum Use {
    /// Each day four sittings of two messages, and a morning briefing.
    Light,
    /// On three days of the week, two sittings of 25 messages.
    Bursty,
    /// As `Bursty`, but no pause in a sitting reaches five minutes: the best case for a short-lived cache.
    Rapid,
    /// Each day 150 messages from morning to night, and a wake each hour.
    Heavy,
}

pub const USES: [Use; 4] = [Use::Light, Use::Bursty, Use::Rapid, Use::Heavy];

#[derive(Clone, Copy, Debug, Default)]
pub struct Month {
    pub dollars: f64,
    /// How many of the latest turns a message found word for word, on average.
    pub turns_kept: f64,
}

pub struct Plan {
    settings: Settings,
    compacts_when_idle: bool,
}

impl Plan {
    /// From the keys of a `[model]` section.
    pub fn new(keys: &str) -> Self {
        Self { settings: toml::from_str(keys).unwrap(), compacts_when_idle: true }
    }

    #[must_use]
    pub fn never_when_idle(self) -> Self {
        Self { compacts_when_idle: false, ..self }
    }

    pub fn month(&self, usage: Use) -> Month {
        let mut random = Random(1);
        let times = usage.times(&mut random);
        let mut bot = Bot { plan: self, policy: Policy::of(&self.settings), state: State::default() };
        let mut turns_kept = 0;
        for (at, time) in times.iter().enumerate() {
            turns_kept += bot.state.turns.len();
            bot.state.turns.push(40 + random.below(120));
            // One turn in four uses tools, which return a few pages each.
            for _ in 0..if random.below(4) == 0 { 1 + random.below(3) } else { 0 } {
                bot.call(*time, 80, 300 + random.below(3000));
            }
            bot.call(*time, 80 + random.below(300), 10);
            bot.rest(*time, times.get(at + 1).copied().unwrap_or(u32::MAX));
        }
        Month { dollars: bot.state.dollars, turns_kept: turns_kept as f64 / times.len() as f64 }
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as u32 % limit
    }
}

impl Use {
    /// When each input comes, in seconds.
    fn times(self, random: &mut Random) -> Vec<u32> {
        let mut times = Vec::new();
        for day in 0..30 {
            let (sittings, messages, wakes) = match self {
                Self::Light => (4, 2, 7..8),
                Self::Bursty | Self::Rapid => (if day % 7 % 2 == 1 { 2 } else { 0 }, 25, 0..0),
                Self::Heavy => (30, 5, 0..24),
            };
            times.extend(wakes.map(|hour| (day * 24 + hour) * HOUR));
            for _ in 0..sittings {
                let mut time = (day * 24 + 8) * HOUR + random.below(14 * HOUR);
                for _ in 0..messages {
                    let looks_away = !matches!(self, Self::Rapid) && random.below(5) == 0;
                    time += 30 + random.below(if looks_away { 30 } else { 4 } * MINUTE);
                    times.push(time);
                }
            }
        }
        times.sort_unstable();
        times
    }
}

#[derive(Default)]
struct State {
    summary: u32,
    /// The tokens of each turn that is in the context.
    turns: Vec<u32>,
    cached: u32,
    cached_until: u32,
    dollars: f64,
}

struct Bot<'a> {
    plan: &'a Plan,
    policy: Policy,
    state: State,
}

impl Bot<'_> {
    fn size(&self) -> u32 {
        PREFIX + self.state.summary + self.state.turns.iter().sum::<u32>()
    }

    fn pay(&mut self, time: u32, output: u32) {
        let (settings, size) = (&self.plan.settings, self.size());
        let cache_read = if time < self.state.cached_until { self.state.cached } else { 0 };
        let usage = Usage { input: 0, cache_read, cache_write: size - cache_read, output };
        self.state.dollars += settings.price.unwrap().dollars(usage, settings.cache);
        (self.state.cached, self.state.cached_until) = (size, time + seconds(settings.cache.unwrap()));
    }

    fn call(&mut self, time: u32, output: u32, result: u32) {
        if self.size() > self.policy.before_call {
            self.compact(time);
        }
        self.pay(time, output);
        *self.state.turns.last_mut().unwrap() += output + result;
    }

    /// How many of the oldest turns a compaction would remove.
    fn cut(&self) -> usize {
        let turns = &self.state.turns;
        (0..turns.len()).find(|at| turns[*at..].iter().sum::<u32>() <= self.policy.keep).unwrap_or(turns.len() - 1)
    }

    fn compact(&mut self, time: u32) {
        self.pay(time, self.policy.summary() + THINKING);
        self.state.turns.drain(..self.cut());
        (self.state.summary, self.state.cached) = (self.policy.summary(), PREFIX);
    }

    fn rest(&mut self, time: u32, next: u32) {
        let idle = time + seconds(self.policy.idle_span().unwrap().0);
        let pays = || self.policy.pays_when_idle(self.size(), self.state.turns[..self.cut()].iter().sum());
        if self.size() > self.policy.after_reply {
            self.compact(time);
        } else if self.plan.compacts_when_idle && idle < next && pays() {
            self.compact(idle);
        }
    }
}

fn seconds(span: Duration) -> u32 {
    span.as_secs().try_into().unwrap()
}
