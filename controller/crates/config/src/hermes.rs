//! What a Hermes user's file holds beyond Posel's schema. Sections are named by the type that they are read into.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::yaml::{Node, Value, boolean};

/// Other spellings: the section, Posel's key, and the keys that stand for it when it is not given.
const SPELLINGS: &[(&str, &str, &[&str])] = &[
    ("Config", "fallback_providers", &["fallback_model"]),
    ("ModelConfig", "default", &["model", "default_model", "defaultModel"]),
    ("ModelConfig", "base_url", &["url", "api", "api_base", "baseUrl"]),
    ("ModelConfig", "api_key", &["apiKey"]),
    ("ModelConfig", "key_env", &["api_key_env", "keyEnv", "apiKeyEnv"]),
    ("ModelConfig", "api_mode", &["transport", "apiMode"]),
    ("ModelConfig", "context_length", &["contextLength"]),
    ("ModelConfig", "request_timeout_seconds", &["timeout", "timeout_seconds"]),
    ("ModelConfig", "extra_headers", &["default_headers"]),
    ("TargetConfig", "backend", &["env_type"]),
];

/// Keys that older files have at the top, and the section and key that each stands for when that is not given.
const MOVED: &[(&str, &str, &str)] = &[
    ("provider", "model", "provider"),
    ("base_url", "model", "base_url"),
    ("api_base", "model", "base_url"),
    ("context_length", "model", "context_length"),
    ("max_turns", "agent", "max_turns"),
];

/// Sections that may be one plain value, and the key that it stands for.
const SHORTHANDS: &[(&str, &str)] =
    &[("ModelConfig", "default"), ("ToolSearchConfig", "enabled"), ("SecretConfig", "on")];

/// Keys that Posel has no use for. A key that the schema gains is no longer looked up here.
const UNUSED: &[(&str, &str)] = &[
    (
        "Config",
        "_config_version always_log_local attachments auth bedrock checkpoints clarify \
         computer_use context context_file_max_chars credential_pool_strategies curator dashboard database \
         desktop discord display file_read_max_chars filter_silence_narration gateway goals \
         group_sessions_per_user honcho hooks hooks_auto_accept human_delay kanban known_builtin_toolsets \
         known_plugin_toolsets logging lsp matrix mattermost max_live_sessions mcp \
         mcp_discovery_timeout moa model_aliases model_catalog monitoring multiplex_profiles network \
         onboarding openrouter paste_collapse_char_threshold paste_collapse_threshold \
         paste_collapse_threshold_fallback personalities platform_hints platforms plugins prefill_messages_file \
         privacy profile_routes prompt_caching provider_routing proxy quick_commands require_mention reset_triggers \
         runtime session_reset sessions signal skills slack smart_model_routing streaming stt stt_echo_transcripts \
         telegram telemetry thread_sessions_per_user timeouts tool_budget tool_loop_guardrails \
         unauthorized_dm_behavior updates vertex video_gen vision voice wake_word whatsapp worktree worktree_sync \
         x_search",
    ),
    (
        "ModelConfig",
        "aliases auth_mode discover_models download_timeout entra fallback_chain key_cmd max_concurrency models \
         no_progress_timeout ollama_num_ctx openai_runtime persist_switch_by_default rateLimitDelay rate_limit_delay \
         reasoning_effort session_affinity_header ssl_ca_cert ssl_verify streaming supports_vision",
    ),
    (
        "BrowserConfig",
        "allow_private_urls allow_unsafe_evaluate auto_local_for_private_urls backend camofox cloud_provider \
         dialog_policy dialog_timeout_s engine headed inactivity_timeout record_sessions restrict_evaluate use_gateway",
    ),
    (
        "AuxiliaryConfig",
        "approval background_review curator flush_memories goal_judge kanban_decomposer mcp memory_query_rewrite \
         moa_aggregator moa_reference monitor profile_describer session_search skills_hub title_generation \
         transient_retries triage_specifier tts_audio_tags tts_rewrite web_extract",
    ),
    (
        "AgentConfig",
        "auto_recovery_cycles build_wait_timeout coding_context coding_instructions \
         cron_drain_timeout environment_hint environment_probe fast_auto_seconds gateway_auto_continue_freshness \
         gateway_notify_interval gateway_timeout gateway_timeout_warning gateway_turn_lease_timeout image_input_mode \
         intent_ack_continuation local_stream_stale_timeout max_verify_nudges parallel_tool_call_guidance \
         personalities prefill_messages_file reasoning_overrides restart_after_turn_timeout restart_drain_timeout \
         sanitizer_heal_escalation_threshold service_tier session_stall_timeout task_completion_guidance \
         tool_use_enforcement verbose verify_guidance verify_on_stop",
    ),
    (
        "CompressionConfig",
        "abort_on_summary_failure checkpoint_required codex_app_server_auto codex_gpt55_autoraise \
         codex_gpt55_autoraise_notice codex_responses_compact_threshold codex_responses_native \
         context_timeout_seconds context_total_ceiling_seconds hygiene_hard_message_limit \
         hygiene_max_turn_hold_seconds hygiene_timeout_seconds idle_compact_after_seconds in_place max_attempts \
         min_tail_user_messages model_thresholds proactive_prune_min_reclaim_tokens proactive_prune_min_result_chars \
         proactive_prune_tokens progress_notices summary_base_url summary_model summary_provider threshold_tokens",
    ),
    (
        "TargetConfig",
        "auto_source_bashrc daemon_term_grace_seconds daytona_image docker_extra_args font_family home_mode \
         modal_mode persistent_shell sandbox_dir shell_init_files singularity_image sudo_password",
    ),
    (
        "PlatformToolsets",
        "acp api_server bluebubbles cron dingtalk discord email feishu google_chat homeassistant matrix mattermost \
         qqbot signal slack sms teams telegram webhook wecom wecom_callback weixin whatsapp whatsapp_cloud yuanbao",
    ),
    (
        "WebConfig",
        "cache_enabled cache_exempt_hosts cache_ttl_minutes extract_backend keyless_fallback keyless_rescue \
         provider_tier use_gateway",
    ),
    ("ImageGenConfig", "deepinfra fal krea max_parallel_requests model openrouter provider use_gateway xai"),
    (
        "TtsConfig",
        "deepinfra edge elevenlabs gemini kittentts minimax mistral neutts providers speed streaming use_gateway xai",
    ),
    ("MediaApiConfig", "language max_text_length speed"),
    ("PiperConfig", "length_scale noise_scale noise_w_scale normalize_audio speaker_id use_cuda voices_dir volume"),
    ("MemoryConfig", "flush_min_turns nudge_interval provider"),
    (
        "CronConfig",
        "allow_agent_scheduling chronos max_parallel_jobs mirror_delivery model model_drift_guard model_provider \
         output_retention preflight provider script_timeout_seconds session_db_timeout_seconds wrap_response",
    ),
    ("ToolSearchConfig", "defer listing listing_max_tokens threshold_pct"),
    (
        "McpServerConfig",
        "client_cert client_key elicitation idle_timeout_seconds keepalive_interval lazy lifecycle \
         max_lifetime_seconds sampling skip_preflight ssl_verify",
    ),
    (
        "DelegationConfig",
        "compression_threshold_tokens default_toolsets fallback_providers independent_completions inherit_mcp_toolsets \
         max_async_children request_overrides subagent_auto_approve surface_child_process_notifications \
         worktree_isolation",
    ),
    ("CodeExecutionConfig", "kernel_idle_timeout kernel_mode max_session_kernels mode"),
    ("McpToolsConfig", "prompts"),
    ("McpOauthConfig", "redirect_host redirect_uri timeout"),
    ("ApprovalsConfig", "cron_mode destructive_slash_confirm mcp_reload_confirm"),
    (
        "SecurityConfig",
        "acked_advisories allow_lazy_installs approval protected_instruction_extra_patterns \
         protected_instruction_files tirith_enabled tirith_fail_open tirith_path tirith_timeout",
    ),
];

/// Under `secrets`, Hermes configures password managers where Posel names variables.
pub(crate) const SECRET_SOURCES: [&str; 4] = ["bitwarden", "command", "onepassword", "sources"];

/// Back ends that Posel does not have.
pub(crate) const OTHER_BACKENDS: [&str; 2] = ["daytona", "singularity"];

/// Puts the keys of an older file where they are today.
pub(crate) fn modernise(root: &mut Node) {
    let Value::Map(top) = &mut root.value else { return };
    let top = Arc::make_mut(top);
    for (old, section, key) in MOVED {
        if let Some(node) = top.shift_remove(*old) {
            fill(top, section, key, node);
        }
    }
    // Elsewhere, a model section's `name` is that of its provider.
    if let Some(name) = top.get("model").and_then(|model| model.get("name")).cloned() {
        fill(top, "model", "default", name);
    }
}

/// Gives a key of a section its value, unless it has one.
fn fill(top: &mut IndexMap<String, Node>, name: &str, key: &str, node: Node) {
    let section = top.entry(name.to_owned()).or_insert(Node { line: node.line, value: Value::Null });
    let mut entries = match (&section.value, shorthand_at(name)) {
        _ if find(section, &[key]).is_some() => return,
        _ if section.is_empty() => IndexMap::new(),
        (Value::Map(entries), _) => IndexMap::clone(entries),
        (_, Some(short)) => [(short.to_owned(), section.clone())].into(),
        _ => return,
    };
    entries.insert(key.to_owned(), node);
    section.value = Value::Map(entries.into());
}

/// Posel's key for another spelling of it.
pub(crate) fn respell(section: &str, key: &str) -> Option<&'static str> {
    SPELLINGS.iter().find(|(of, _, others)| *of == section && others.contains(&key)).map(|(_, ours, _)| *ours)
}

pub(crate) fn shorthand(section: &str) -> Option<&'static str> {
    SHORTHANDS.iter().find(|(of, _)| *of == section).map(|(_, key)| *key)
}

/// The same for a section that is known by its dotted path.
pub(crate) fn shorthand_at(path: &str) -> Option<&'static str> {
    shorthand(match path {
        "model" | "auxiliary.compression" | "auxiliary.vision" => "ModelConfig",
        "tools.tool_search" => "ToolSearchConfig",
        _ => return None,
    })
}

pub(crate) fn unused(section: &str) -> impl Iterator<Item = &'static str> {
    UNUSED.iter().filter(move |(of, _)| *of == section).flat_map(|(_, keys)| keys.split(' '))
}

/// What an unused key does for isolation, when it is set so that it must not be ignored.
pub(crate) fn protection(section: &str, key: &str, node: &Node) -> Option<&'static str> {
    let is_set = |key| node.get(key).is_some_and(|node| !node.is_empty());
    let is_enabled = node.get("enabled").and_then(Node::text).and_then(boolean) == Some(true);
    match (section, key) {
        ("TargetConfig", "docker_extra_args") if !node.is_empty() => Some("these arguments may restrict the container"),
        ("TargetConfig", "home_mode") if node.text() == Some("profile") => {
            Some("it keeps commands out of the real home")
        }
        ("Config", "hooks") if is_set("pre_tool_call") => Some("its pre_tool_call hooks may block calls"),
        ("SecurityConfig", "protected_instruction_extra_patterns") if !node.is_empty() => Some("it guards files"),
        ("Config", "proxy") if is_enabled => Some("it limits what a sandbox can reach"),
        _ => None,
    }
}

/// The node that gives the value at a path of Posel's keys, however the file spells it.
pub(crate) fn find<'a>(root: &'a Node, path: &[impl AsRef<str>]) -> Option<&'a Node> {
    path.iter().try_fold(root, |node, key| {
        let key = key.as_ref();
        let others = SPELLINGS.iter().filter(|(_, ours, _)| *ours == key).flat_map(|(_, _, others)| others.iter());
        let spelled = others.filter_map(|other| node.get(other)).find(|node| !node.is_empty());
        let own = node.get(key).filter(|own| !own.is_blank() && (spelled.is_none() || !own.is_empty()));
        let is_shorthand = node.text().is_some() && SHORTHANDS.iter().any(|(_, short)| *short == key);
        let is_only_item = key == "0" && !matches!(node.value, Value::List(_));
        own.or(spelled).or((is_shorthand || is_only_item).then_some(node))
    })
}
