//! The tools that every Session can find on demand: the web, skills and MCP servers.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use nightjar_agent::{Findable, Offer, Source, ToolError};
use nightjar_store::{
    Db, Home,
    sessions::{Session, SessionKind},
};
use url::Url;

use crate::{
    mcp::Mcp,
    sandbox::Policy,
    skills::{Skills, run::SkillRun},
    web::Web,
};

/// In bytes, for each of the overview's two lists. Every reply pays for them.
const ROOM_FOR_NAMES: usize = 350;

#[derive(Clone)]
pub struct Reach {
    pub web: Web,
    pub mcp: Mcp,
    pub skills: Skills,
    db: Db,
    fixed: Vec<Arc<Findable>>,
    /// The only tools and servers that a worker has been given.
    only: Option<Vec<String>>,
}

impl Reach {
    /// `own_url` is where the owner's browser can reach the Host, if it can. `program` is Nightjar itself.
    pub fn new(db: &Db, home: &Home, own_url: Url, program: PathBuf) -> Arc<Self> {
        let (web, skills) = (Web::new(db.clone(), home.clone(), program), Skills::new(home));
        let fixed = web.tools().into_iter().chain(skills.tools()).map(Findable::new).collect();
        let mcp = Mcp::new(db.clone(), home.clone(), web.clone(), own_url);
        Arc::new(Self { web, mcp, skills, db: db.clone(), fixed, only: None })
    }

    /// Adds what runs in a worker's sandbox.
    pub fn for_worker(&self, policy: Policy, only: Option<Vec<String>>) -> Arc<Self> {
        let run = SkillRun { skills: self.skills.clone(), policy, clock: self.db.clock().clone() };
        let fixed = self.fixed.iter().cloned().chain([Findable::new(Arc::new(run))]).collect();
        Arc::new(Self { fixed, only, ..self.clone() })
    }

    /// Lets a worker read what its browser has downloaded.
    pub fn open_downloads(&self, policy: Policy) -> Policy {
        self.mcp.outputs().into_iter().fold(policy, Policy::readable)
    }

    /// What can be named in a worker's list of tools. A server's name stands for all of its tools.
    pub fn names(&self) -> Vec<String> {
        self.fixed.iter().map(|tool| tool.spec.name.clone()).chain(self.mcp.names(SessionKind::Worker)).collect()
    }

    fn gives(&self, tool: &str) -> bool {
        let server = tool.split_once("__").map_or(tool, |(server, _)| server);
        let is_it = |name: &String| name.eq_ignore_ascii_case(tool) || name.eq_ignore_ascii_case(server);
        self.only.as_ref().is_none_or(|names| names.iter().any(is_it))
    }
}

#[async_trait]
impl Source for Reach {
    fn overview(&self, session: &Session) -> String {
        let lists = [
            ("Connected services (tool_search)", self.mcp.names(session.kind)),
            ("Skills (Skill, SkillSearch)", self.skills.names()),
        ];
        let line = |(heading, names): (&str, Vec<String>)| {
            let mut size = 0;
            let fits = |name: &&String| {
                size += name.len() + 2;
                size <= ROOM_FOR_NAMES
            };
            let (shown, count) = (names.iter().take_while(fits).count(), names.len());
            let more = if shown < count { format!(" and {} more", count - shown) } else { String::new() };
            (count > 0).then(|| format!("\n{heading}: {}{more}.", names[..shown].join(", ")))
        };
        lists.into_iter().filter_map(line).collect()
    }

    async fn offer(&self, session: &Session) -> Offer {
        let mut offer = self.mcp.offer(session).await;
        offer.tools.extend(self.fixed.iter().cloned());
        offer.tools.retain(|tool| self.gives(&tool.spec.name));
        offer
    }

    async fn find(&self, session: &Session, name: &str) -> Result<Option<Arc<Findable>>, ToolError> {
        match self.fixed.iter().find(|tool| tool.spec.name == name) {
            _ if !self.gives(name) => Ok(None),
            Some(tool) => Ok(Some(tool.clone())),
            None => self.mcp.find(session, name).await,
        }
    }
}
