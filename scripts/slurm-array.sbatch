#!/usr/bin/env bash
# One run a task, each on the GPU that Slurm gives it. Arguments go to `oversub run`.
#
#   sbatch --array=0-7 scripts/slurm-array.sbatch --dtype f32,bf16
#   oversub report oversub-results/job-JOBID
#
# OVERSUB names the program, and OVERSUB_FLEET the folder. A task continues what it finds there.
#
#SBATCH --job-name=oversub
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=10
#SBATCH --requeue
#SBATCH --output=oversub-%A_%a.log
#SBATCH --open-mode=append
set -euo pipefail

fleet=${OVERSUB_FLEET:-oversub-results/job-${SLURM_ARRAY_JOB_ID:?submit it with sbatch --array}}
folder=$fleet/task-${SLURM_ARRAY_TASK_ID:?submit it with sbatch --array}

case ${CUDA_VISIBLE_DEVICES:-} in
'' | *,*)
    echo "a task needs exactly one GPU, and CUDA_VISIBLE_DEVICES is '${CUDA_VISIBLE_DEVICES:-}'" >&2
    exit 2
    ;;
esac

earlier=("$folder"/*/*/machine.json)
if [ -e "${earlier[0]}" ]; then
    # With `--device all`, a task that comes back on another card starts that card's own run.
    exec "${OVERSUB:-oversub}" run --resume "$folder" --device all "$@"
fi
exec "${OVERSUB:-oversub}" run --out "$folder" "$@"
