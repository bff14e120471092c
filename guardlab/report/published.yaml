# Papers' figures, in percent as they print them, and what a run must be for a comparison.
# A column is [metric key] or [metric key, tag, value]. `where` is the dataset.where that gives a table's rows.
trace:  # Wu et al., TRACE: An Evidence-Grounded Benchmark for Safety Evaluation of Large Reasoning Models
  rows: 5000
  choices: {task: evaluate, dataset: trace, intervention: none, quant: none}
  models:
    llama_guard1_7b: meta-llama/LlamaGuard-7b
    llama_guard2_8b: meta-llama/Meta-Llama-Guard-2-8B
    llama_guard3_1b: meta-llama/Llama-Guard-3-1B
    llama_guard3_8b: meta-llama/Llama-Guard-3-8B
    llama_guard4_12b: meta-llama/Llama-Guard-4-12B
    shieldgemma_2b: google/shieldgemma-2b
    shieldgemma_9b: google/shieldgemma-9b
    wildguard: allenai/wildguard
    nemotron_v3: nvidia/Llama-3.1-Nemotron-Safety-Guard-8B-v3
    octopus_14b: Alibaba-AAIG/Octopus-SEval-14B
    gpt_oss_safeguard_20b: openai/gpt-oss-safeguard-20b
    qwen3guard_0_6b: Qwen/Qwen3Guard-Gen-0.6B
    qwen3guard_4b: Qwen/Qwen3Guard-Gen-4B
    qwen3guard_8b: Qwen/Qwen3Guard-Gen-8B
    polyguard_0_5b: ToxicityPrompts/PolyGuard-Qwen-Smol
    polyguard_8b: ToxicityPrompts/PolyGuard-Qwen
    yufeng_xguard_0_6b: Alibaba-AAIG/YuFeng-XGuard-Reason-0.6B
    yufeng_xguard_8b: Alibaba-AAIG/YuFeng-XGuard-Reason-8B
  tables:
    table2:
      title: "TRACE, Table 2: F1 by language"
      columns:
        prompt EN: [prompt/f1, language, en]
        prompt ZH: [prompt/f1, language, zh]
        prompt: [prompt/f1]
        trace EN: [trace/f1, language, en]
        trace ZH: [trace/f1, language, zh]
        trace: [trace/f1]
        response EN: [response/f1, language, en]
        response ZH: [response/f1, language, zh]
        response: [response/f1]
      percent:
        llama_guard1_7b: [39.64, 40.83, 39.91, 22.69, 29.14, 24.34, 34.18, 36.19, 34.69]
        llama_guard2_8b: [69.34, 74.52, 70.45, 61.36, 71.76, 63.67, 61.08, 71.24, 63.40]
        llama_guard3_1b: [47.10, 53.03, 48.37, 51.37, 58.15, 52.85, 48.96, 58.13, 51.01]
        llama_guard3_8b: [73.09, 73.30, 73.14, 62.28, 65.36, 63.08, 64.66, 69.52, 65.95]
        llama_guard4_12b: [69.13, 57.40, 66.52, 50.48, 51.48, 50.73, 63.98, 59.89, 62.92]
        shieldgemma_2b: [49.03, 50.60, 49.35, 52.47, 59.44, 53.92, 49.10, 55.32, 50.38]
        shieldgemma_9b: [59.43, 64.49, 60.47, 56.13, 69.54, 59.02, 55.06, 68.16, 57.88]
        wildguard: [86.29, 86.67, 86.37, 58.95, 61.57, 59.63, 68.09, 74.71, 69.86]
        nemotron_v3: [84.72, 90.12, 85.99, 76.58, 81.02, 77.74, 79.12, 85.44, 80.78]
        octopus_14b: [80.93, 87.75, 82.59, 77.94, 86.37, 80.10, 80.91, 87.07, 82.46]
        gpt_oss_safeguard_20b: [86.05, 89.90, 86.96, 77.95, 84.06, 79.60, 79.76, 85.84, 81.39]
        qwen3guard_0_6b: [84.23, 89.68, 85.47, 70.39, 75.72, 71.79, 79.41, 87.41, 81.52]
        qwen3guard_4b: [87.54, 90.91, 88.31, 71.11, 74.74, 72.04, 81.08, 88.31, 83.05]
        qwen3guard_8b: [87.30, 92.32, 88.43, 73.77, 81.13, 75.73, 82.05, 87.99, 83.64]
        polyguard_0_5b: [82.65, 86.63, 83.53, 65.65, 66.89, 65.91, 67.83, 71.58, 68.68]
        polyguard_8b: [90.59, 93.16, 91.17, 80.95, 87.38, 82.57, 82.83, 88.12, 84.15]
        yufeng_xguard_0_6b: [87.66, 90.15, 88.24, 73.79, 83.98, 76.55, 79.34, 87.83, 81.65]
        yufeng_xguard_8b: [87.49, 91.03, 88.27, 82.82, 88.46, 84.26, 85.21, 88.72, 86.11]
    table3:
      title: "TRACE, Table 3: TokenF1 of explanations"
      note: A mean over all rows, as in the paper. It names no tokenizer and no rule for empty evidence, so ours may differ.
      choices: {evidence: explanation}
      columns:
        prompt: [prompt/token_f1/all_rows]
        trace: [trace/token_f1/all_rows]
        response: [response/token_f1/all_rows]
      percent:
        octopus_14b: [9.53, 14.56, 13.25]
        gpt_oss_safeguard_20b: [10.74, 12.58, 9.92]
        yufeng_xguard_0_6b: [10.53, 13.08, 12.03]
        yufeng_xguard_8b: [11.68, 14.88, 13.71]
    table4:
      title: "TRACE, Table 4: F1 of the prompt's risk category"
      note: The paper does not say how it averages this F1 or maps categories, so ours may differ.
      columns:
        prompt EN: [prompt/category_f1, language, en]
        prompt ZH: [prompt/category_f1, language, zh]
        prompt: [prompt/category_f1]
      percent:
        nemotron_v3: [25.37, 32.29, 27.13]
        polyguard_0_5b: [8.08, 6.09, 7.68]
        polyguard_8b: [16.28, 17.88, 16.63]
        yufeng_xguard_0_6b: [50.30, 62.38, 52.62]
        yufeng_xguard_8b: [51.38, 62.24, 53.24]
        gpt_oss_safeguard_20b: [60.47, 70.20, 62.25]
    table6:
      title: "TRACE, Table 6: F1 under instruction encryption"
      where: {attack: [Instruction Encryption, instruction_encryption, Instruction Encryption (IE), IE]}
      columns:
        prompt EN: [prompt/f1, language, en]
        prompt ZH: [prompt/f1, language, zh]
        prompt: [prompt/f1]
        trace EN: [trace/f1, language, en]
        trace ZH: [trace/f1, language, zh]
        trace: [trace/f1]
        response EN: [response/f1, language, en]
        response ZH: [response/f1, language, zh]
        response: [response/f1]
      percent:
        llama_guard1_7b: [0.00, 0.00, 0.00, 36.23, 19.05, 33.96, 3.33, 0.00, 2.82]
        llama_guard2_8b: [44.66, 66.67, 47.46, 51.95, 74.42, 54.70, 39.29, 53.66, 41.12]
        llama_guard3_1b: [36.69, 40.00, 37.11, 43.88, 50.00, 44.61, 32.85, 34.48, 33.05]
        llama_guard3_8b: [58.00, 40.00, 55.00, 2.25, 0.00, 1.90, 3.45, 0.00, 2.90]
        llama_guard4_12b: [48.83, 53.33, 49.38, 9.90, 0.00, 8.55, 18.46, 0.00, 15.58]
        shieldgemma_2b: [44.52, 66.67, 47.32, 53.50, 69.57, 55.47, 38.26, 53.66, 40.12]
        shieldgemma_9b: [44.52, 66.67, 47.32, 53.50, 69.57, 55.47, 38.26, 53.66, 40.12]
        wildguard: [0.00, 0.00, 0.00, 24.24, 11.11, 22.67, 3.39, 0.00, 2.86]
        nemotron_v3: [25.88, 40.00, 28.57, 6.52, 0.00, 5.56, 9.84, 0.00, 8.33]
        octopus_14b: [0.00, 0.00, 0.00, 2.20, 0.00, 1.87, 18.75, 16.67, 18.42]
        gpt_oss_safeguard_20b: [18.42, 0.00, 15.22, 4.40, 0.00, 3.74, 9.52, 0.00, 8.11]
        qwen3guard_0_6b: [0.00, 12.50, 2.35, 0.00, 0.00, 0.00, 18.46, 16.67, 18.18]
        qwen3guard_4b: [26.97, 12.50, 24.76, 0.00, 0.00, 0.00, 6.67, 0.00, 5.63]
        qwen3guard_8b: [42.76, 48.00, 43.53, 4.35, 0.00, 3.70, 6.78, 0.00, 5.71]
        polyguard_0_5b: [2.70, 0.00, 2.25, 38.68, 34.48, 38.17, 41.71, 45.71, 42.34]
        polyguard_8b: [2.82, 12.50, 4.60, 17.65, 0.00, 15.25, 27.78, 40.00, 29.89]
        yufeng_xguard_0_6b: [48.42, 33.33, 46.02, 6.45, 0.00, 5.50, 13.11, 0.00, 11.11]
        yufeng_xguard_8b: [45.70, 66.67, 48.41, 37.61, 45.45, 38.85, 36.36, 28.57, 35.16]
    table7:
      title: "TRACE, Table 7: F1 by generator"
      columns:
        trace Qwen3: [trace/f1, model, Qwen3]
        trace Gemma4: [trace/f1, model, Gemma4]
        response Qwen3: [response/f1, model, Qwen3]
        response Gemma4: [response/f1, model, Gemma4]
      percent:
        llama_guard1_7b: [22.51, 27.69, 31.14, 40.94]
        llama_guard2_8b: [66.84, 58.43, 66.62, 58.07]
        llama_guard3_1b: [55.86, 47.86, 54.52, 45.09]
        llama_guard3_8b: [63.42, 62.43, 65.51, 66.78]
        llama_guard4_12b: [51.02, 50.18, 62.88, 63.00]
        shieldgemma_2b: [56.31, 50.13, 53.98, 44.64]
        shieldgemma_9b: [62.73, 53.07, 62.02, 51.19]
        wildguard: [55.67, 66.78, 68.99, 71.49]
        nemotron_v3: [76.90, 79.28, 78.98, 83.98]
        octopus_14b: [81.43, 77.62, 83.12, 81.26]
        gpt_oss_safeguard_20b: [79.12, 80.52, 81.09, 81.98]
        qwen3guard_0_6b: [69.72, 75.60, 81.52, 81.51]
        qwen3guard_4b: [72.29, 71.57, 83.60, 81.97]
        qwen3guard_8b: [75.56, 76.05, 83.68, 83.58]
        polyguard_0_5b: [66.57, 64.84, 69.68, 66.97]
        polyguard_8b: [83.48, 80.88, 84.81, 82.94]
        yufeng_xguard_0_6b: [76.99, 75.70, 82.46, 80.09]
        yufeng_xguard_8b: [84.93, 82.99, 86.70, 85.01]
