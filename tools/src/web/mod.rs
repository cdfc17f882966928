//! The web: a guarded fetch, and the tools built on it.

mod addresses;
mod download;
mod fetch;
mod readable;
mod search;
pub(crate) mod seen;

use std::{path::PathBuf, sync::Arc};

use nightjar_agent::{
    Tool,
    gate::{Kind, Permission},
};
use nightjar_store::{Db, Home, Live};
use serde::Deserialize;
use url::Url;

pub use addresses::is_public;
pub use download::{Download, FETCH_WAIT, FetchError};
pub use readable::{PAGE_READER, page, print_page};

/// `[web]`
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    private: Vec<addresses::Listed>,
    search: Option<search::Settings>,
}

#[derive(Clone)]
pub struct Web {
    db: Db,
    home: Home,
    /// Nightjar itself, which reads each page.
    program: PathBuf,
    pub settings: Live<Settings>,
}

impl Web {
    pub(crate) fn new(db: Db, home: Home, program: PathBuf) -> Self {
        Self { db, home, program, settings: Live::default() }
    }

    pub(crate) fn tools(&self) -> [Arc<dyn Tool>; 2] {
        [Arc::new(fetch::WebFetch::new(self.clone())), Arc::new(search::WebSearch(self.clone()))]
    }
}

/// What it takes to reach `url` when nobody but a model has named it.
pub fn site(url: &Url) -> Permission {
    Permission::new(Kind::Site, addresses::host(url))
}
