//! Sentence embeddings, from all-MiniLM-L6-v2 in ONNX form.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value, op_registry};
use rten_text::{Tokenizer, tokenizer::EncodeOptions};
use sha2::{Digest, Sha256};

pub const TOKENIZER_FILE: &str = "tokenizer.json";
/// Where a folder may have the model. The first is the one that is downloaded.
pub const MODEL_FILES: [&str; 4] =
    ["onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx"];
/// The length that the model was trained on.
const MAX_TOKENS: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("the embedding model failed: {0}")]
    Run(String),
    #[error("it was stopped")]
    Stopped,
}

impl ModelError {
    pub(crate) fn file<E: ToString>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    fn run(cause: impl ToString) -> Self {
        Self::Run(cause.to_string())
    }
}

thread_local! {
    /// It cannot move between threads, so it lives on its embedder's.
    static TOKENIZER: OnceCell<Tokenizer> = const { OnceCell::new() };
}

pub struct Embedder {
    model: Model,
    /// Sentences are too short to gain from being spread over cores, so the pool has one thread.
    threads: Arc<ThreadPool>,
    /// Tells one model's cached vectors from another's.
    pub(crate) id: String,
}

fn model_file(folder: &Path) -> Option<PathBuf> {
    MODEL_FILES.iter().map(|file| folder.join(file)).find(|path| path.is_file())
}

impl Embedder {
    /// Whether `folder` has the files that [`Self::load`] reads.
    pub fn is_in(folder: &Path) -> bool {
        model_file(folder).is_some() && folder.join(TOKENIZER_FILE).is_file()
    }

    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let path = model_file(folder);
        let path =
            path.ok_or_else(|| ModelError::file(folder)(format!("it has none of {}", MODEL_FILES.join(", "))))?;
        let bytes = fs::read(&path).map_err(ModelError::file(&path))?;
        let id = hex::encode(&Sha256::digest(&bytes)[..8]);
        // Only a BERT's operators, which keeps the rest of the runtime out of the binary.
        let operators = op_registry!(
            Add,
            Cast,
            Concat,
            ConstantOfShape,
            DequantizeLinear,
            Div,
            DynamicQuantizeLinear,
            Equal,
            Erf,
            Expand,
            Gather,
            Identity,
            LayerNormalization,
            MatMul,
            MatMulInteger,
            Mul,
            Pow,
            ReduceMean,
            Reshape,
            Shape,
            Slice,
            Softmax,
            Sqrt,
            Sub,
            Transpose,
            Unsqueeze,
            Where
        );
        let model =
            ModelOptions::with_ops(operators).prepack_weights(true).load(bytes).map_err(ModelError::file(&path))?;
        let path = folder.join(TOKENIZER_FILE);
        let threads = Arc::new(ThreadPool::with_num_threads(1));
        threads.run(|| {
            let tokenizer = Tokenizer::from_file(&path).map_err(ModelError::file(&path))?;
            TOKENIZER.with(|cell| cell.set(tokenizer)).map_err(|_| ModelError::run("its thread is not its own"))
        })?;
        Ok(Self { model, threads, id })
    }

    /// The mean of the tokens' vectors, at length 1.
    pub(crate) fn embed(&self, text: &str) -> Result<Vec<f32>, ModelError> {
        self.threads.run(|| {
            TOKENIZER
                .with(|cell| self.embed_with(cell.get().ok_or_else(|| ModelError::run("it has no tokenizer"))?, text))
        })
    }

    fn embed_with(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<f32>, ModelError> {
        let options = EncodeOptions { max_chunk_len: Some(MAX_TOKENS), overlap: 0 };
        let encoded = tokenizer.encode(text, Some(options)).map_err(ModelError::run)?;
        let ids: Vec<i32> = encoded.token_ids().iter().map(|id| id.cast_signed()).collect();
        let tokens = ids.len();
        let mut inputs = Vec::new();
        for (name, row) in
            [("input_ids", ids), ("attention_mask", vec![1; tokens]), ("token_type_ids", vec![0; tokens])]
        {
            let node = self.model.node_id(name).map_err(ModelError::run)?;
            inputs.push((node, Value::from_shape([1, tokens], row).map_err(ModelError::run)?.into()));
        }
        let output = self.model.node_id("last_hidden_state").map_err(ModelError::run)?;
        let options = RunOptions::default().with_thread_pool(Some(self.threads.clone()));
        let [states] = self.model.run_n(inputs, [output], Some(options)).map_err(ModelError::run)?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>().map_err(ModelError::run)?;

        let mut vector = vec![0.0_f32; width];
        for state in states.chunks_exact(width.max(1)) {
            vector.iter_mut().zip(state).for_each(|(sum, value)| *sum += value);
        }
        let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
        Ok(vector.into_iter().map(|value| value / length).collect())
    }
}
