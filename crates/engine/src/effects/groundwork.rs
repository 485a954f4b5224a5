//! What must be there before the plan's files can even be staged: volumes, users and packages.

use std::collections::BTreeSet;

use nodeup_fetch::retry;
use nodeup_host::systemd::Systemd;
use nodeup_host::{Accounts, facts};
use nodeup_plan::{Change, Effect};
use nodeup_types::{Account, NodePath};

use super::packages::Packages;
use super::volumes::Volumes;
use crate::context::Context;
use crate::membership::{Membership, Reach};
use crate::state::State;
use crate::survey::{Owners, Survey};
use crate::{Error, commit};

/// The part of it that is missing.
pub(crate) struct Groundwork<'a> {
    pub(crate) volumes: Volumes<'a>,
    accounts: Vec<(&'a String, &'a Account)>,
    packages: Packages,
}

impl<'a> Groundwork<'a> {
    /// Changes nothing, and fails for what could not be done.
    pub(crate) async fn assess(context: &Context<'a>, state: &State, reach: Reach) -> Result<Self, Error> {
        let (known, mut accounts) = (Accounts::read(context.root), Vec::new());
        for (name, account) in &context.plan.accounts {
            accounts.extend(known.lacks(name, account)?.then_some((name, account)));
        }
        let packages = Packages::assess(context, state).await?;
        let volumes = Volumes::assess(context, state, reach).await?;
        if let Some(program) = volumes.missing_formatter(context).filter(|_| packages.effects().is_empty()) {
            return Err(Error::Failed(format!("a blank volume needs {program}; add its package to `packages`")));
        }
        Ok(Self { volumes, accounts, packages })
    }

    pub(crate) fn effects(&self) -> Vec<Effect> {
        let users = self.accounts.iter().map(|(name, account)| added(name, account));
        self.volumes.effects().into_iter().chain(users).chain(self.packages.effects()).collect()
    }

    /// A package may bring a user that owns a file, or a module.
    pub(crate) fn owners(&self) -> Owners {
        if self.packages.effects().is_empty() { Owners::Known } else { Owners::MayCome }
    }

    /// Stages all that can be staged yet, to find what would fail.
    pub(crate) fn try_staging(
        &self,
        context: &Context<'_>,
        state: &State,
        membership: &Membership,
    ) -> Result<(), Error> {
        let survey = Survey::take(context, state, membership, self.owners())?;
        commit::stage(context, state, &survey.only(|path| !self.volumes.will_cover(path))).map(drop)
    }

    /// Unless these changes are to what the package manager reads, and so have to come first.
    pub(crate) async fn download_packages(&self, context: &Context<'_>, changes: &[Change]) -> Result<(), Error> {
        let plan = context.plan;
        let is_input =
            |path| plan.trusted_cas.contains(path) || plan.packages.iter().any(|it| it.inputs.contains(path));
        if changes.iter().any(|change| is_input(&change.path)) {
            return Ok(());
        }
        self.packages.download(context).await
    }

    pub(crate) async fn lay(
        &self,
        context: &Context<'_>,
        systemd: Option<&Systemd>,
        state: &mut State,
        membership: &Membership,
    ) -> Result<(), Error> {
        if self.effects().is_empty() {
            return Ok(());
        }
        let survey = |state: &State, keeps: &dyn Fn(&NodePath) -> bool| {
            Survey::take(context, state, membership, self.owners()).map(|survey| survey.only(keeps))
        };
        if facts::is_live(context.root) {
            self.try_staging(context, state, membership)?;
        }
        let write = |state: &mut State, paths: &BTreeSet<NodePath>| {
            commit::write_ahead(context, state, &survey(state, &|path| paths.contains(path))?)
        };
        let packages_go_first = self.volumes.missing_formatter(context).is_some();
        if packages_go_first {
            self.packages.install(context, state, write).await?;
        }
        if let Some(systemd) = systemd {
            self.volumes.mount(context, systemd, state, write).await?;
        }
        // Before the packages, whose own users could take the numbers.
        for (name, account) in &self.accounts {
            let add = async || Ok::<_, Error>(Accounts::add(context.root, name, account).await?);
            retry(context.plan.timeout.0, add).await?;
            context.report.did(added(name, account));
        }
        if !packages_go_first {
            self.packages.install(context, state, write).await?;
        }
        Ok(())
    }
}

fn added(name: &str, account: &Account) -> Effect {
    Effect::AddUser { name: name.to_owned(), uid: account.uid }
}
