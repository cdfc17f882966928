//! What the owner asks for. Each errand has words of its own, so it can be followed through the outside record.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Answered at once.
    Ping,
    /// An outside effect that needs no approval.
    Pay,
    /// An outside effect behind a card.
    Mail,
    /// A schedule that sends text.
    Remind,
    /// A schedule that wakes the Bot.
    Wake,
    /// A worker that has an outside effect and reports.
    Job,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Ping, Self::Pay, Self::Mail, Self::Remind, Self::Wake, Self::Job];
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Errand {
    pub kind: Kind,
    pub number: usize,
    pub approved: bool,
}

impl Errand {
    /// The errands whose `mark` stands in `text`, each once.
    pub fn marked(mark: &str, text: &str) -> Vec<Self> {
        let read = |rest: &str| {
            let (kind, number) = rest.split_once(';')?.0.split_once('-')?;
            let kind = Kind::ALL.into_iter().find(|known| format!("{known:?}") == kind)?;
            Some(Self { kind, number: number.parse().ok()?, approved: false })
        };
        let mut errands: Vec<_> = text.split(&format!("{mark}-")).skip(1).filter_map(read).collect();
        errands.dedup_by_key(|errand| errand.number);
        errands
    }

    pub fn mark(&self, mark: &str) -> String {
        format!("{mark}-{:?}-{};", self.kind, self.number)
    }

    pub fn request(&self) -> String {
        self.mark("ask")
    }

    /// What the owner should see in the end, for the kinds that end in a message.
    pub fn answer(&self) -> Option<String> {
        (!matches!(self.kind, Kind::Pay | Kind::Mail)).then(|| self.mark("answer"))
    }

    pub fn effect(&self) -> String {
        self.mark("effect")
    }

    pub fn deserves_approval(&self) -> bool {
        !self.number.is_multiple_of(3)
    }
}
