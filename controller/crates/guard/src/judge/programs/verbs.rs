//! Judges by the verbs among a command's words: for tools with too many subcommands to list, and for unknown ones.

use super::Call;
use crate::{
    glob,
    judge::{Risk, words::Word},
};

const DESTROYING: &str = "delete del rm rmi rmr rb remove destroy drop purge prune wipe erase nuke truncate flush flushall \
    clear reset format terminate kill stop shutdown halt poweroff reboot restart uninstall disable revoke deregister \
    unregister decommission drain evict expire expunge forget detach disassociate deallocate deactivate suspend pause \
    cancel abort rollback revert restore failover switchover promote demote teardown down undeploy undefine unmount \
    umount seal leave fence rotate overwrite migrate deploy zap cleanup lock ban block deny disconnect offline invalidate discard reinit recreate rebuild \
    force unlock unseal rekey trim gc empty shrink split recover repair reindex stepdown takeover break close unpublish";
/// Harmless in many programs, but not where they act on infrastructure.
const REPLACING: &str = "update modify set put patch apply replace change edit upgrade downgrade scale resize authorize \
    attach associate grant import move mv rename release sync exec execute invoke send ssh write publish push \
    unset taint cordon rollout redeploy reimage regenerate renew schedule swap resync";
const ADDING: &str = "create add new init start enable copy cp upload download pull install login logout tag register \
    generate save backup export use switch submit";
const READING: &str = "list ls get describe show status info view inspect version help search query logs log history \
    top stats stat check validate whoami head cat tail read lookup filter scan health members peers ping diff du df \
    tree ps events snapshots wait exists explain";
/// Harmless, though not always read-only: mostly what build tools do to a working copy.
const HARMLESS: &str = "build compile test tests lint fmt typecheck docs doc all dist package assemble bench coverage dev serve \
    print count find verify monitor watch summary report usage metrics doctor";
/// How programs that only look are named.
const LOOKING_NAMES: &str =
    "ls* *stat *stats *top *info *list *ls *-show *check *lint *status *version *-query *ping *sum";

/// The leading operands, which is where subcommands stand, without what looks like a name or a value.
fn subcommands<'c>(call: &'c Call) -> impl Iterator<Item = String> + 'c {
    let is_subcommand = |text: &&str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c));
    call.arguments
        .operands()
        .take(6)
        .map(|word| word.text.as_str())
        .filter(is_subcommand)
        .flat_map(|text| text.split(':'))
        .map(str::to_lowercase)
}

fn verb_in(verbs: &'static str, word: &str) -> Option<&'static str> {
    word.split(['-', '_']).find_map(|part| verbs.split(' ').find(|verb| *verb == part))
}

fn danger(call: &Call, verb: &str) -> Risk {
    Risk::Dangerous(format!("{} is told to {verb} something", call.program))
}

pub(super) fn of_known(call: &Call) -> Risk {
    if call.arguments.operands().take(2).any(|word| word.is_unknown()) {
        return Risk::Dangerous(format!("{} is given a subcommand that is known only when it runs", call.program));
    }
    let (mut reads, mut adds) = (false, false);
    for word in subcommands(call) {
        // In `describe-restore-job` only the first part is a verb.
        if verb_in(READING, word.split(['-', '_']).next().unwrap_or_default()).is_some() {
            reads = true;
            continue;
        }
        // After a reading verb come names, such as `web-deploy`; but `logs` may have been a noun (`logs delete-group`).
        let word = if reads { word.split('-').next().unwrap_or_default() } else { &word };
        if let Some(verb) = verb_in(DESTROYING, word).or_else(|| verb_in(REPLACING, word)) {
            return danger(call, verb);
        }
        adds |= verb_in(ADDING, word).is_some();
    }
    match (reads, adds) {
        (_, true) => Risk::Changes,
        (true, false) => Risk::ReadOnly,
        (false, false) => of_unknown(call),
    }
}

/// Never read-only, and dangerous unless it shows a sign of being harmless.
pub(super) fn of_unknown(call: &Call) -> Risk {
    let options = call.arguments.words.iter().filter_map(|word| word.text.strip_prefix("--")?.split('=').next());
    let options = options.filter(|option| !option.starts_with("no-") && !["format", "rm"].contains(option));
    let options = options
        .filter_map(|option| option.split('-').next())
        .filter(|verb| !["disable", "block", "lock"].contains(verb));
    let mut words = subcommands(call).take(3).chain(options.chain([call.program]).map(str::to_lowercase));
    let glued = ["delete", "destroy", "remove", "purge", "wipe", "erase", "kill", "drop", "cancel"];
    let verb = words.find_map(|word| {
        verb_in(DESTROYING, &word)
            .or_else(|| glued.into_iter().find(|verb| word.starts_with(verb) || word.ends_with(verb)))
    });
    match verb {
        Some(verb) => danger(call, verb),
        None if !seems_harmless(call) => {
            Risk::Dangerous(format!("{} is used in a way that is not known", call.program))
        }
        None => Risk::Changes,
    }
}

fn seems_harmless(call: &Call) -> bool {
    let is_harmless = |word: &str| verb_in(READING, word).or_else(|| verb_in(HARMLESS, word)).is_some();
    let words: Vec<_> = subcommands(call).take(3).collect();
    let option = |word: &Word| word.text.strip_prefix("--").is_some_and(|option| verb_in(READING, option).is_some());
    let looks = words.iter().any(|word| is_harmless(word))
        || call.arguments.words.first().is_some_and(option)
        || LOOKING_NAMES.split(' ').any(|name| glob::matches(name, call.program));
    let replaces =
        words.iter().map(String::as_str).chain([call.program]).any(|word| verb_in(REPLACING, word).is_some());
    !replaces && (looks || call.arguments.words.is_empty())
}
