use std::{collections::BTreeMap, sync::Arc};

use nightjar_store::Live;

use crate::{Cause, Model, ModelError, Settings};

/// The configured models. They are looked up for each call, so new settings take effect at once.
#[derive(Clone, Default)]
pub struct Models(Live<Configured>);

#[derive(Default)]
struct Configured {
    main: Option<Arc<Model>>,
    named: BTreeMap<String, Arc<Model>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ModelsError {
    #[error("a model's `fallback` or `vision` names a [models.NAME] that does not exist")]
    NoSuchModel,
    #[error(transparent)]
    Client(#[from] reqwest::Error),
}

impl Models {
    /// Whether [`Self::configure`] would find every model that another names.
    pub fn check(main: Option<&Settings>, named: &BTreeMap<String, Settings>) -> Result<(), ModelsError> {
        let mut wanted =
            main.into_iter().chain(named.values()).flat_map(|model| model.fallback.iter().chain(&model.vision));
        if wanted.all(|name| named.contains_key(name)) { Ok(()) } else { Err(ModelsError::NoSuchModel) }
    }

    /// Replaces `[model]` and every `[models.NAME]`, or after an error none of them.
    pub fn configure(&self, main: Option<&Settings>, named: &BTreeMap<String, Settings>) -> Result<(), ModelsError> {
        let helper = |name: &String| -> Result<_, ModelsError> {
            Ok(Arc::new(Model::new(named.get(name).ok_or(ModelsError::NoSuchModel)?.clone())?))
        };
        let build = |settings: &Settings| -> Result<_, ModelsError> {
            let fallbacks = settings.fallback.iter().map(helper).collect::<Result<_, _>>()?;
            let vision = settings.vision.as_ref().map(helper).transpose()?;
            Ok(Arc::new(Model { fallbacks, vision, ..Model::new(settings.clone())? }))
        };
        let mut configured = Configured { main: main.map(build).transpose()?, named: BTreeMap::new() };
        for (name, settings) in named {
            configured.named.insert(name.clone(), build(settings)?);
        }
        self.0.set(configured);
        Ok(())
    }

    /// The model under `[model]`.
    pub fn main(&self) -> Result<Arc<Model>, ModelError> {
        let model = self.0.get().main.clone();
        model.ok_or_else(|| ModelError::down(Cause::NotConfigured, "run `nightjar init`, or open the set-up page"))
    }

    /// The model under `[models.NAME]`.
    pub fn get(&self, name: &str) -> Result<Arc<Model>, ModelError> {
        let model = self.0.get().named.get(name).cloned();
        model.ok_or_else(|| ModelError::down(Cause::NotConfigured, format!("add [models.{name}] to config.toml")))
    }
}
