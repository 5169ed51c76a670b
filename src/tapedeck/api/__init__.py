"""What `import tapedeck` offers: the main job, from paths and keywords."""
