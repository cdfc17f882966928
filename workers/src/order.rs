//! Making a worker: an order is checked, which has no effect, and its draft is then stored.

use nightjar_agent::gate::{Kind, Permission, Proposal};
use nightjar_store::{
    InputId, SessionId, Tx,
    inbox::Body,
    sessions::{self, SessionKind},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Closing, Profile, Sender, Site, State, Worker, WorkerError, Workers, control, report,
    settings::{self, DEFAULT_PROFILE},
    worker,
};

const LONGEST_VERIFY: usize = 2000;
const MOST_UNFINISHED: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Order {
    pub title: String,
    pub brief: String,
    pub profile: Option<String>,
    /// A `[projects.NAME]`, or a folder's whole path.
    pub project: Option<String>,
    /// Begin from the owner's working tree, not from their last commit.
    pub uncommitted: Option<bool>,
    pub tools: Option<Vec<String>>,
    /// A command that the Host runs before each report.
    pub verify: Option<String>,
    pub continue_from: Option<SessionId>,
}

pub struct Draft {
    order: Order,
    profile: (String, Profile),
    site: Option<Site>,
    max_auto_rework: u32,
}

impl Workers {
    pub async fn draft(&self, mut order: Order) -> Result<Draft, WorkerError> {
        // Models fill the arguments that they do not need with nothing.
        for text in [&mut order.profile, &mut order.project, &mut order.verify] {
            text.take_if(|text| text.trim().is_empty());
        }
        order.tools.take_if(|tools| tools.is_empty());
        order.continue_from.take_if(|id| id.0 == 0);

        order.title = control::checked_title(&order.title)?;
        control::check_text(&order.brief)?;
        if order.verify.as_ref().is_some_and(|command| command.len() > LONGEST_VERIFY) {
            return Err(WorkerError::Refused(format!("`verify` may have at most {LONGEST_VERIFY} bytes")));
        }
        let settings = self.settings.get();
        let name = order.profile.as_deref().unwrap_or(DEFAULT_PROFILE);
        let profile = settings::named("profile", &settings.profiles, name)?;
        self.check_profile(&profile.1)
            .map_err(|why| WorkerError::Refused(format!("profile {} is unavailable: {why}", profile.0)))?;
        if profile.1.is_agent() && order.tools.is_some() {
            return Err(WorkerError::refused("`tools` cannot be enforced on an ACP agent, which has its own"));
        }
        self.check_tools(order.tools.as_deref().unwrap_or_default())?;
        let site = match (order.continue_from, &order.project) {
            (Some(earlier), project) => {
                let site = worker::find(&mut *self.db.read().await?, earlier).await?.site;
                if let Some(project) = project
                    && site.map(|site| site.project.path) != Some(self.site(project, false)?.project.path)
                {
                    return Err(WorkerError::refused("a worker is continued in its own project: leave `project` out"));
                }
                None
            }
            (None, Some(project)) => Some(self.site(project, order.uncommitted.unwrap_or_default())?),
            (None, None) => None,
        };
        Ok(Draft { order, profile, site, max_auto_rework: settings.max_auto_rework })
    }
}

impl Draft {
    /// What the owner must approve if the order is not their own.
    pub fn proposal(&self) -> Option<Proposal> {
        let site = self.site.as_ref().filter(|site| site.name.is_none())?;
        let path = site.project.path.display().to_string();
        let proposal = Proposal::new("start a worker in a folder that is not a listed project").to(&path);
        let access = "to read it; and, unless it is in a git repository, to change it in place";
        let proposal = proposal.showing("access", access).showing("brief", &self.order.brief);
        Some(proposal.needing(Permission::new(Kind::Project, &path)))
    }

    pub async fn create(self, tx: &mut Tx, sender: Sender<'_>) -> Result<Worker, WorkerError> {
        if worker::busy(tx).await?.len() >= MOST_UNFINISHED {
            return Err(WorkerError::Refused(format!("{MOST_UNFINISHED} workers are at work or queued already")));
        }
        let Self { order, profile: (profile_name, profile), site, max_auto_rework } = self;
        let parent = matches!(sender, Sender::Bot(_)).then_some(SessionId::BOT);
        let mut worker = Worker {
            id: sessions::create(tx, SessionKind::Worker, parent, &order.title).await?,
            parent_session_id: parent,
            title: order.title,
            created_at: tx.now(),
            brief: order.brief,
            profile_name,
            profile,
            tools: order.tools,
            verify: order.verify,
            continued_from: order.continue_from,
            state: State::Queued,
            route: sender.route(),
            site,
            instructions: None,
            ending: None,
            gatherings: 0,
            closing: None,
            reworks: 0,
            heard: control::owners_last_word(tx, InputId::default()).await?.unwrap_or_default(),
            archived: false,
        };
        let mut body = sender.body(tx, "Your brief", &worker.brief).await?;
        if let Some(earlier) = order.continue_from {
            body = take_over(tx, &mut worker, earlier, body).await?;
            control::count_follow_up(tx, &mut worker, sender, max_auto_rework).await?;
        }
        worker.insert(tx).await?;
        sender.push(tx, &worker, body).await?;
        Ok(worker)
    }
}

/// Closes an earlier worker, and gives its checkout, its brief and its report to `worker`. Its grants end with it.
async fn take_over(tx: &mut Tx, worker: &mut Worker, earlier: SessionId, body: Body) -> Result<Body, WorkerError> {
    let mut earlier = worker::find(tx, earlier).await?;
    let refusal = |why: String| Err(WorkerError::Refused(format!("worker {} {why}", earlier.id)));
    if earlier.parent_session_id.is_none() && worker.is_the_bots() {
        return refusal("is the owner's own Session".into());
    }
    if !earlier.state.is_at_rest() {
        return refusal(format!("is {}. Wait for its report, or stop it first", earlier.state));
    }
    if let Some(successor) = worker::successor(tx, earlier.id).await? {
        return refusal(format!("was continued by worker {successor}. Continue from that one"));
    }
    (earlier.state, earlier.closing) = (State::Closed, Some(Closing::Continued));
    control::release(tx, &earlier).await?;
    earlier.save(tx).await?;

    (worker.site, worker.reworks, worker.heard) = (earlier.site, earlier.reworks, earlier.heard);
    worker.verify = worker.verify.take().or(earlier.verify);
    let text = format!("{}\n\nYou continue the work of worker {}, in the folder as it left it.", body.text, earlier.id);
    let mut body = Body { text, ..body }.with_data("its brief", earlier.brief);
    if let Some(report) = report::of(tx, earlier.id).await?.pop() {
        let said = report.body();
        body = body.with_data("its last report", said.text);
        body.data.extend(said.data);
    }
    Ok(body)
}
