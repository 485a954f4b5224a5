//! Refuses a take-over that would lose a setting which the config says nothing about.

use nodeup_plan::Plan;
use nodeup_types::Invalid;

use crate::observed::TakeOver;

const MOST_LISTED: usize = 200;

pub(super) fn check(plan: &Plan, take_over: Option<&TakeOver>) -> Result<(), Invalid> {
    let Some((TakeOver { old, new }, decided)) = take_over.zip(plan.decided_settings.as_ref()) else { return Ok(()) };
    let lost = old.lost_in(new, decided);
    let count = match lost.len() {
        0 => return Ok(()),
        1 => "1 setting".to_owned(),
        count => format!("{count} settings"),
    };
    let mut list: String = lost.iter().take(MOST_LISTED).map(|setting| format!("\n  {setting}")).collect();
    if lost.len() > MOST_LISTED {
        list += &format!("\n  and {} more", lost.len() - MOST_LISTED);
    }
    Err(Invalid::new(
        format!("another tool set this node up, and taking it over would lose {count}"),
        format!(
            "state each in the config, start from the config that `nodeup import` prints, or list the key under \
             `takeOver.discard`:{list}"
        ),
    ))
}
