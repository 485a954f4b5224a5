//! Takes kubeadm's steps, and records how far they have come.

use nodeup_host::facts;
use nodeup_kubeadm::{Aftermath, Changes, Kubeadm, Moment, Operation, Secrets};
use nodeup_plan::{ControlPlane, Effect, KUBELET_UNIT, KubeadmStep, Reach, Source};
use nodeup_types::{BootstrapToken, NodePath, Secret};

use crate::resolve::read_source;
use crate::{Context, Error, verify};

pub(crate) struct KubeadmSteps {
    changes: Changes,
    has_running_kubelet: bool,
}

impl KubeadmSteps {
    /// `stops_kubelet` says that the run is going to stop it before its writes.
    pub(crate) fn new(context: &Context<'_>, changes: Changes, stops_kubelet: bool) -> Self {
        let is_needed = changes.operation.is_some() && !stops_kubelet;
        Self { has_running_kubelet: is_needed && facts::is_running(context.root, KUBELET_UNIT), changes }
    }

    pub(crate) fn any_at(&self, moment: Moment) -> bool {
        !self.changes.at(moment, self.has_running_kubelet).is_empty()
    }

    pub(crate) async fn take(&self, moment: Moment, context: &mut Context<'_>) -> Result<(), Error> {
        let steps = self.changes.at(moment, self.has_running_kubelet);
        let (Some(operation), Some(wanted), false) =
            (&self.changes.operation, &context.plan.control_plane, steps.is_empty())
        else {
            return Ok(());
        };
        let report = context.report;
        let work = async {
            let (root, secrets) = (context.root, read_secrets(context, wanted, &steps).await?);
            let kubeadm =
                Kubeadm::new(root, (context.plan, wanted), operation, &context.state.control_plane, secrets).await?;
            if moment == Moment::BeforeWrites {
                return check_ahead(context, wanted, kubeadm, &steps).await;
            } else if moment == Moment::AfterKubelet {
                verify::wait_for_kubelet(context).await?;
            } else {
                verify::wait_for_runtime(context, &context.runtime_socket()).await?;
            }
            if *operation != Operation::Adopt && context.state.control_plane.pending.as_ref() != Some(operation) {
                kubeadm.begin()?;
                context.state.begin_kubeadm(operation);
                context.save()?;
            }
            let mut may_try_again = true;
            while let Err(error) = take_steps(context, wanted, &kubeadm, &steps).await {
                match Box::pin(kubeadm.undo()).await {
                    // One timeout says little against the config, which a failure marks for every control plane.
                    Aftermath::Undone { has_crashed: false } if std::mem::take(&mut may_try_again) => {
                        report
                            .warn(format!("no new pod has crashed, so the upgrade is tried once more after: {error}"));
                        kubeadm.begin()?;
                    }
                    aftermath => return Err(after_failure(context, aftermath, error)),
                }
            }
            if steps.last().copied() == self.changes.steps.last() {
                context.state.finish_kubeadm(kubeadm.finish().await?);
            }
            context.save()
        };
        report.step("run kubeadm", work).await
    }
}

async fn take_steps(
    context: &mut Context<'_>,
    wanted: &ControlPlane,
    kubeadm: &Kubeadm<'_>,
    steps: &[&KubeadmStep],
) -> Result<(), Error> {
    for step in steps {
        take_step(context, kubeadm, step).await?;
        match step {
            KubeadmStep::Preflight => context.state.pass_kubeadms_preflight(),
            KubeadmStep::PrepareJoin => context.state.record_join_patches(wanted.patches),
            _ => continue,
        }
        context.save()?;
    }
    Ok(())
}

async fn take_step(context: &Context<'_>, kubeadm: &Kubeadm<'_>, step: &KubeadmStep) -> Result<(), Error> {
    Box::pin(kubeadm.take(step)).await?;
    context.report.did(Effect::Kubeadm(step.clone()));
    Ok(())
}

/// An upgrade's checks come before any write, so they use a copy of the kubeadm that is yet to be installed.
async fn check_ahead(
    context: &Context<'_>,
    wanted: &ControlPlane,
    mut kubeadm: Kubeadm<'_>,
    steps: &[&KubeadmStep],
) -> Result<(), Error> {
    let (root, copy) = (context.root, format!("{}.next", wanted.kubeadm).parse::<NodePath>()?);
    let new = context.resolved.unpacked.get(&wanted.kubeadm).and_then(|unpacked| Some(unpacked.files.first()?.1));
    if let Some(new) = new.filter(|new| root.digest(&wanted.kubeadm) != Some(*new)) {
        root.copy_program(&context.stored_file(new), new, &copy)?;
        kubeadm = kubeadm.with_program(copy.clone());
    }
    let checks = async {
        for step in steps {
            take_step(context, &kubeadm, step).await?;
        }
        Ok(())
    };
    let checked = checks.await;
    root.remove(&copy)?;
    checked
}

/// An upgrade that has been undone calls for a rollback of the node's files too.
fn after_failure(context: &mut Context<'_>, aftermath: Aftermath, error: Error) -> Error {
    let error = match aftermath {
        Aftermath::Unfinished => return error,
        Aftermath::Broken(second) => {
            return Error::Unhealthy(format!("{error}\nPutting the earlier manifests back failed too: {second}"));
        }
        Aftermath::NotBegun => error,
        Aftermath::Undone { .. } => {
            Error::Unhealthy(format!("{error}\nThe control plane has its earlier manifests again"))
        }
    };
    context.state.undo_kubeadm();
    context.save().err().unwrap_or(error)
}

/// A control plane that has been built needs none of them, so they may be gone by then.
async fn read_secrets(context: &Context<'_>, wanted: &ControlPlane, steps: &[&KubeadmStep]) -> Result<Secrets, Error> {
    let read = async |source: &Source, key: &str| {
        let content = read_source(context, source, key, Reach::Network).await?;
        Ok::<_, Error>(Secret::new(content.known().cloned().unwrap_or_default()))
    };
    let has = |wanted: &[KubeadmStep]| steps.iter().any(|step| wanted.contains(step));
    let (founds, mut secrets) = (has(&[KubeadmStep::PrepareInit, KubeadmStep::FinishInit]), Secrets::default());
    if let Some(source) = wanted.founding.as_ref().and_then(|founding| founding.token.as_ref()).filter(|_| founds) {
        let token = BootstrapToken::parse(read(source, "cluster.bootstrapToken").await?.expose())?;
        secrets.token = Some(Secret::new(token.expose()));
    }
    if let Some(source) = wanted.certificate_key.as_ref().filter(|_| founds || has(&[KubeadmStep::PrepareJoin])) {
        secrets.certificate_key = Some(read(source, "controlPlane.certificateKey").await?);
    }
    for (name, source) in wanted.ca_files.iter().filter(|_| has(&[KubeadmStep::WriteCaFiles])) {
        secrets.ca_files.insert(name.clone(), read(source, "controlPlane.caFiles").await?);
    }
    Ok(secrets)
}
