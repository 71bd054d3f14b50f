from ringcheck.ranks.engine.serve import serve

serve()
