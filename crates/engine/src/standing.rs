//! How a node stands, for `nodeup status`.

use nodeup_cluster::{Kubeconfig, first_expiry};
use nodeup_plan::{Content, Difference, Issued, Plan};
use nodeup_types::NodePath;
use serde::Serialize;

use crate::context::Context;
use crate::state::State;
use crate::{Engine, Error, HookStatus, Report, scripts};

#[derive(Debug, Default)]
pub struct Standing {
    /// None if no plan has been applied.
    pub generation: Option<GenerationStatus>,
    pub is_reset: bool,
    /// What a run would have to mend.
    pub drift: Difference,
    /// Why that is not known.
    pub drift_error: Option<String>,
    pub certificates: Vec<Expiry>,
    pub hooks: Vec<HookStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GenerationStatus {
    pub number: u64,
    pub verified: bool,
    pub config: Vec<String>,
    /// The one that a rollback would go to.
    pub earlier: Option<u64>,
    pub rolled_back_from: Option<u64>,
    /// None if that was by request.
    pub rolled_back_because: Option<String>,
}

#[derive(Debug)]
pub struct Expiry {
    pub path: NodePath,
    /// In seconds since 1970.
    pub at: i64,
}

impl Engine {
    /// Changes nothing, and uses no network.
    pub async fn standing(&self, report: &Report) -> Result<Standing, Error> {
        let state = State::load(&self.root, report)?;
        let (history, is_reset) = (&state.history, state.history.is_reset);
        let Some(plan) = state.standing_plan().filter(|_| !is_reset) else {
            return Ok(Standing { is_reset, ..Standing::default() });
        };
        let generation = GenerationStatus {
            number: history.number,
            verified: history.is_verified,
            config: plan.origin.clone(),
            earlier: history.earlier.as_ref().map(|earlier| earlier.number),
            rolled_back_from: history.rejected.as_ref().map(|rejected| rejected.number),
            rolled_back_because: history.rejected.as_ref().and_then(|rejected| rejected.cause.clone()),
        };
        let (drift, drift_error) = match self.preview_upholding(state.clone(), plan, report).await {
            Ok(drift) => (drift, None),
            Err(error) => (Difference::default(), Some(error.to_string())),
        };
        let hooks = match self.systemd().await {
            Ok(Some(systemd)) => scripts::statuses(&Context::new(self, plan, report), &systemd).await?,
            _ => Vec::new(),
        };
        Ok(Standing {
            generation: Some(generation),
            is_reset,
            drift,
            drift_error,
            certificates: self.expiries(plan),
            hooks,
        })
    }

    fn expiries(&self, plan: &Plan) -> Vec<Expiry> {
        let read = |path: &str| self.root.read(&path.parse().ok()?).ok()?;
        let issued = plan
            .files
            .iter()
            .filter(|(_, file)| matches!(&file.content, Content::Issued { part, .. } if *part != Issued::Key));
        let joined = plan.join.iter().flat_map(|join| [&join.ca_file, &join.kubeconfig]);
        let paths: std::collections::BTreeSet<&NodePath> = joined.chain(issued.map(|(path, _)| path)).collect();
        let expiry = |path: &NodePath| {
            let bytes = read(path.as_str())?;
            let embedded = || first_expiry(&Kubeconfig::parse(&bytes, "").ok()?.client_certificate(&read)?);
            Some(Expiry { path: path.clone(), at: first_expiry(&bytes).or_else(embedded)? })
        };
        paths.into_iter().filter_map(expiry).collect()
    }
}
