//! A script's calls. Each is journalled under the number that its worker gave it, and the worker asks again until
//! it has the answer, so a call runs once however often the link is cut or the controller dies.

use std::{collections::HashMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use crate::{
    door::{self, Call, Request},
    fleet::ScriptCall,
    journal::{CallOrigin, CallRecord, JournalError},
    tools::Definition,
};

/// A script can read much more than a model.
const RESULT_BYTES: usize = 2 << 20;

/// A call as the Python function got it.
#[derive(Deserialize)]
struct Invocation {
    tool: String,
    positional: Vec<Value>,
    named: Map<String, Value>,
}

pub struct Calls<'a> {
    pub call: &'a Call,
    pub functions: &'a [Arc<dyn Definition>],
    /// Tools that the session may have, and the script may not.
    pub withheld: Vec<&'a str>,
}

impl Calls<'_> {
    /// Answers calls, several at a time, until `scripts` is done. Those that are under way then are killed.
    pub async fn serve<T>(
        &self,
        mut asked: UnboundedReceiver<ScriptCall>,
        scripts: impl Future<Output = T>,
    ) -> Result<T, JournalError> {
        let (session, cancel) = (&self.call.session, self.call.cancel.child_token());
        let limit = session.config().code_execution.max_tool_calls;
        let places: HashMap<_, _> = self.call.targets.iter().zip(0..).map(|(target, at)| (&target.name, at)).collect();
        let mut made = HashMap::<usize, usize>::new();
        self.each_recorded(|target, _| *made.entry(target).or_default() += 1);

        let (decided, mut decisions) = mpsc::unbounded_channel();
        let (mut waiting, mut running) = (HashMap::<CallOrigin, ScriptCall>::new(), FuturesUnordered::new());
        let mut scripts = std::pin::pin!(scripts);
        let ended = loop {
            tokio::select! {
                ended = &mut scripts => break ended,
                Some(question) = asked.recv() => {
                    let Some(&target) = places.get(&question.target) else { continue };
                    let origin = CallOrigin::Script { call: self.call.position, target, number: question.number };
                    let is_new = session.journal.view().call_from(origin).is_none();
                    // The time that the operator takes to approve a call is not the script's.
                    question.hold(is_new);
                    // After a cut link only the way back is new.
                    if let Some(earlier) = waiting.get_mut(&origin) {
                        *earlier = question;
                        continue;
                    }
                    let made = made.entry(target).or_default();
                    match self.request(origin, &question) {
                        Ok(_) if is_new && *made >= limit => {
                            question.answer(Err(format!("a script may make at most {limit} tool calls")));
                        }
                        Ok(request) => {
                            *made += usize::from(is_new);
                            waiting.insert(origin, question);
                            running.push(self.pass(request, &cancel, &decided));
                        }
                        Err(refusal) => question.answer(Err(refusal)),
                    }
                }
                Some(origin) = decisions.recv() => waiting.get(&origin).into_iter().for_each(|question| question.hold(false)),
                Some(finished) = running.next() => {
                    let (origin, result) = finished?;
                    waiting.remove(&origin).into_iter().for_each(|question| question.answer(Ok(result.clone())));
                }
            }
        };

        cancel.cancel();
        running.try_collect::<Vec<_>>().await?;
        // The script may have ended while no controller was there to see its calls end.
        let mut open = Vec::new();
        self.each_recorded(|_, CallRecord { start, end, .. }| {
            let (origin, tool, arguments) = (start.origin, start.tool.clone(), start.arguments.clone());
            open.extend(end.is_none().then_some(Request { origin, tool, arguments, truncated: false }));
        });
        try_join_all(open.into_iter().map(|request| self.pass(request, &cancel, &decided))).await?;
        Ok(ended)
    }

    /// How many calls were made, and how many of them failed.
    pub fn counts(&self) -> (usize, usize) {
        let (mut made, mut failed) = (0, 0);
        self.each_recorded(|_, call| {
            made += 1;
            failed += usize::from(call.end.as_ref().is_none_or(|end| end.failed));
        });
        (made, failed)
    }

    fn each_recorded(&self, mut visit: impl FnMut(usize, &CallRecord)) {
        for (_, record) in self.call.session.journal.view().calls.range(self.call.position..) {
            match record.start.origin {
                CallOrigin::Script { call, target, .. } if call == self.call.position => visit(target, record),
                _ => {}
            }
        }
    }

    async fn pass(
        &self,
        request: Request,
        cancel: &CancellationToken,
        decided: &UnboundedSender<CallOrigin>,
    ) -> Result<(CallOrigin, String), JournalError> {
        let (session, origin) = (&self.call.session, request.origin);
        let end = door::pass_until(session, request, RESULT_BYTES, cancel.clone(), || _ = decided.send(origin)).await?;
        // The script acts on the result.
        session.journal.sync().await?;
        Ok((origin, end.result))
    }

    fn request(&self, origin: CallOrigin, question: &ScriptCall) -> Result<Request, String> {
        let Invocation { tool, positional, mut named } =
            serde_json::from_str(&question.text).map_err(|error| format!("the call cannot be read: {error}"))?;
        if self.withheld.contains(&tool.as_str()) {
            return Err(format!("a script cannot call `{tool}`"));
        }
        // The door says why any other is not there.
        if let Some(function) = self.functions.iter().find(|function| function.name() == tool) {
            name_arguments(function.as_ref(), positional, &mut named)?;
            // A job is found by its id, wherever it runs.
            let goes_to_targets = matches!(function.toolset(), "terminal" | "file") && tool != "process";
            if goes_to_targets && named.get("on").is_none_or(|on| on.is_null() || on == "") {
                named.insert("on".to_owned(), json!(question.target));
            }
        }
        let arguments = self.call.session.masker().conceal(&Value::from(named).to_string()).into_owned();
        Ok(Request { origin, tool, arguments, truncated: false })
    }
}

/// Arguments without names take those of the tool's parameters, in order. `on` is always named.
fn name_arguments(tool: &dyn Definition, positional: Vec<Value>, named: &mut Map<String, Value>) -> Result<(), String> {
    let (schema, tool) = (tool.parameters(), tool.name());
    let mut names = schema["properties"].as_object().into_iter().flat_map(Map::keys).filter(|name| *name != "on");
    for value in positional {
        let name = names.next().ok_or_else(|| format!("{tool}() got too many arguments"))?;
        if named.insert(name.clone(), value).is_some() {
            return Err(format!("{tool}() got two values for `{name}`"));
        }
    }
    Ok(())
}
